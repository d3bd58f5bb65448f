"""Sentence vectors that need no training: the first-last average, and its whitening."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..model.encoders import Encoder
from ..model.packing import Texts

# Layer normalisation leaves a direction with next to no variance, which is rounding error alone.
_LEAST_VARIANCE = 1e-6


class FirstLastEncoder(Encoder):
    """The mean, over tokens, of the first and the last transformer layer's states."""

    def views(self, texts: Texts) -> tuple[Tensor, Tensor]:
        # The first of the hidden states is the embeddings, which are no layer.
        states = self.backbone(**texts.inputs(), output_hidden_states=True).hidden_states
        vector = texts.mean(torch.stack([states[1], states[-1]]).float().mean(0))
        return vector, vector


class Whitening:
    """The affine map that gives a sample zero mean and unit covariance (Su et al., 2021)."""

    def __init__(self, sample: NDArray[np.float32]) -> None:
        if len(sample) <= sample.shape[1]:
            raise ValueError(
                f"Whitening {sample.shape[1]} dimensions needs more sentences than that, "
                f"and the data has {len(sample)}."
            )
        self._mean = sample.mean(0)
        variances, directions = np.linalg.eigh(np.cov(sample, rowvar=False))
        is_kept = variances > _LEAST_VARIANCE * variances[-1]
        self._matrix = (directions[:, is_kept] / np.sqrt(variances[is_kept])).astype(np.float32)

    def __call__(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        whitened: NDArray[np.float32] = (vectors - self._mean) @ self._matrix
        return whitened
