"""Runs an export on ONNX Runtime, if it is of a family that the core does not know."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..arrays.runtime import get_num_threads, simd_path
from .folder import GRAPH_FILE, WEIGHTS_FILE, damaged, remove_with
from .weights import places_in


def turn_off_telemetry() -> None:
    """Call this before anything imports ONNX Runtime, which otherwise reports to its makers."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class OnnxRunner:
    """Encodes one text a call, on each thread.

    Activations are quantised per call, so a batch would make a text's vectors depend on its
    neighbours. One text a call also wastes nothing on padding.
    """

    def __init__(self, folder: Path) -> None:
        turn_off_telemetry()
        import onnxruntime

        # For Windows' own tracing, and for a program that had imported it already.
        onnxruntime.disable_telemetry_events()
        # The graph points into this file by offset, so its size must be right.
        places_in(folder / WEIGHTS_FILE)
        graph = self._without_links(folder) / GRAPH_FILE
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        # Without VNNI, the faster int8 product of x86 saturates and gives other vectors.
        if "vnni" not in simd_path():
            options.add_session_config_entry("session.x64quantprecision", "1")
        # The fused kernel is not vectorised, and takes a quarter of the whole time.
        options.add_session_config_entry(
            "optimization.disable_specified_optimizers", "SkipLayerNormFusion"
        )
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"]
            )
        # ONNX Runtime's errors derive from Exception alone.
        except Exception as error:
            raise damaged(folder / GRAPH_FILE, error) from error

    def _without_links(self, folder: Path) -> Path:
        """Some releases refuse weights that link out of the folder, as in the Hub's cache."""
        names = (GRAPH_FILE, WEIGHTS_FILE)
        if not any((folder / name).is_symlink() for name in names):
            return folder
        copy = Path(tempfile.mkdtemp(prefix="dualcse-"))
        remove_with(self, copy)
        for name in names:
            shutil.copyfile(folder / name, copy / name)
        return copy

    def __call__(self, token_ids: Sequence[list[int]]) -> NDArray[np.float32]:
        threads = min(get_num_threads(), len(token_ids))
        if threads == 1:
            return np.concatenate([self._run(ids) for ids in token_ids], axis=1)
        # A pool per call leaves no thread behind for a fork to lose.
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(self._run, token_ids)), axis=1)

    def _run(self, ids: list[int]) -> NDArray[np.float32]:
        views: NDArray[np.float32]
        (views,) = self._session.run(None, {"input_ids": np.array([ids], np.int64)})
        return views
