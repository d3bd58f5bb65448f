"""Rounds float32 weights to bytes, guided by what a layer reads on a few texts."""

import numpy as np

from .. import _core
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


# A channel is an outlier if its inputs' range times its weights' is this many times the usual.
_OUTLIER = 8
_CHANNELS_PER_OUTLIER = 96


def quantized(name: str, weight: Floats, bias: Floats, inputs: Floats) -> _core.Linear:
    """Pack a layer in int8, given some `inputs` with a row for each channel. Overwrites `weight`.

    Three things keep the rounding small. Each channel's usual value goes into the bias. The few
    channels that are far larger than the rest stay in float32, as in LLM.int8(). The others share
    their range evenly between inputs and weights, as in SmoothQuant.
    """
    centre = np.median(inputs, 1)
    swings = inputs - centre[:, None]
    reach = _relative(np.abs(swings).max(1)).clip(1) * _relative(np.abs(weight).max(0)).clip(1)
    worst = np.argsort(-reach, kind="stable")[: len(reach) // _CHANNELS_PER_OUTLIER]
    outliers = np.sort(worst[reach[worst] > _OUTLIER]).astype(np.uint32)
    outlier_weights = np.ascontiguousarray(weight[:, outliers].T)
    weight_sizes = _relative(np.sqrt(np.square(weight).mean(0))).clip(0.25)
    weight[:, outliers] = swings[outliers] = 0
    bias = bias + (weight * centre).sum(1)

    # A token with huge values counts as a usual one.
    swings /= _relative(np.sqrt(np.square(swings).sum(0))).clip(1)
    input_scale = np.sqrt(weight_sizes / _relative(np.sqrt(np.square(swings).mean(1))).clip(1))
    weight /= input_scale
    input_scale[outliers] = 0
    scales = []
    for start in range(0, weight.shape[1], _core.SLICE):
        part = weight[:, start : start + _core.SLICE]
        scales.append(np.maximum(np.abs(part).max(1), 1e-12) / 127)
        part /= scales[-1][:, None]
    codes = np.rint(weight, out=weight).astype(np.int8)
    evening = np.stack(scales), input_scale, -centre * input_scale
    return _core.Linear.int8(name, codes, bias, evening, (outliers, outlier_weights))


def _relative(sizes: Floats) -> Floats:
    relative: Floats = sizes / np.maximum(np.median(sizes), np.float32(1e-6))
    return relative
