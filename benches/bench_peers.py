"""A comparison on AVX2 is fair only if the peers really run their AVX2 kernels."""

import faiss
import pytest
import torch
from numpy.lib.introspect import opt_func_info
from threadpoolctl import threadpool_info

import dualcse_rs as dc


@pytest.mark.skipif(dc.simd_path() != "avx2", reason="the peers may use all that the CPU has")
def test_peers_are_held_to_avx2(capfd):
    openblas = [pool for pool in threadpool_info() if pool["internal_api"] == "openblas"]
    assert {pool["architecture"] for pool in openblas} == {"Haswell"}
    assert faiss.SIMDConfig.get_level_name() == "AVX2"
    assert torch.backends.cpu.get_cpu_capability() == "AVX2"
    loops = {loop["current"] for types in opt_func_info().values() for loop in types.values()}
    assert not [name for name in loops if "512" in name or "V4" in name]
    with torch.backends.mkl.verbose(torch.backends.mkl.VERBOSE_ON):
        torch.ones(300, 300) @ torch.ones(300, 300)
    said = capfd.readouterr().out
    assert "SGEMM" in said
    assert "AVX-512" not in said
