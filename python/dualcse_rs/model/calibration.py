"""Rounds float32 weights to bytes, guided by what a layer reads on a few texts."""

import numpy as np
from numpy.typing import NDArray

from .weights import Floats

# Model-written. Large activations sit in fixed channels, which a few varied texts reveal.
# Changing these changes the fingerprint of a new int8 export.
FITTING_TEXTS = (
    "ok",
    "The parcel arrived two weeks late, and nobody answered the phone.",
    "why was i charged $14.99 twice?? pls refund",
    'Mara asks, "Are you coming tonight?" Her brother replies, "I have an early start."',
    "The bridge (opened in 1932) carries four lanes of traffic across the river; it is 503 m long.",
    "Best pizza I've had in years - we'll definitely be back!",
    "A man in a red jacket is not walking his dog on the beach.",
    "Oh wonderful, another update that deletes all of my settings...",
    "Shares fell 3% on Monday after the company said that it would close its plants in Europe.",
    "She was over the moon, but her plan turned out to be a house of cards.",
    "Battery lasts about 6 hours, screen is bright, keyboard feels cheap",
    "Cells that lack this protein divide more slowly, which suggests a role in growth.",
)
# Model-written, for comparing int8 with float32 on texts that it was not fitted on.
CHECKING_TEXTS = (
    "Never again.",
    "5/5 would buy",
    "The room smelled of smoke, although we had asked for a non-smoking floor.",
    "app crashes every time i open the camera :( fix it!!",
    "After two weeks on 20 mg my headaches were gone, but I could hardly sleep.",
    "How do I change the address on my account?",
    "Der Zug hatte wieder eine Stunde Verspätung.",
    "Voters rejected the plan in 1987; a smaller one passed four years later.",
)


def quantized(
    weight: Floats, bias: Floats, inputs: Floats
) -> tuple[NDArray[np.int8], Floats, Floats, Floats, Floats]:
    """Return a layer's codes, bias, scale, input scale and input shift. `weight` is overwritten.

    `inputs` has a row for each channel. Its mean goes into the bias, where it is not rounded. As in
    SmoothQuant, the weights take over a part of the range of the channels that swing most.
    """
    mean = inputs.mean(1)
    bias = bias + (weight * mean).sum(1)
    swing = np.abs(inputs - mean[:, None]).max(1)
    input_scale = 1 / np.sqrt(np.maximum(swing / max(np.median(swing), 1e-6), 1))
    weight /= input_scale
    scale = np.maximum(np.abs(weight).max(1), 1e-12) / 127
    weight /= scale[:, None]
    return np.rint(weight).astype(np.int8), bias, scale, input_scale, -mean * input_scale
