"""Runs an exported model on ONNX Runtime."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from ..arrays.runtime import get_num_threads, simd_path
from .folder import GRAPH_FILE, WEIGHTS_FILE, damaged


class OnnxRunner:
    """Encodes one text a call, on each thread.

    Activations are quantised per call, so a batch would make a text's vectors depend on its
    neighbours. One text a call also wastes nothing on padding.
    """

    def __init__(self, folder: Path) -> None:
        try:
            # The graph points into this file by offset, so its size must be right.
            safe_open(folder / WEIGHTS_FILE, "numpy")
        except SafetensorError as error:
            raise damaged(folder / WEIGHTS_FILE, error) from error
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
                folder / GRAPH_FILE, options, providers=["CPUExecutionProvider"]
            )
        # ONNX Runtime's errors derive from Exception alone.
        except Exception as error:
            raise damaged(folder / GRAPH_FILE, error) from error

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
