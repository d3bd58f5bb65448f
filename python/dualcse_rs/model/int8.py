"""Int8 weights: the layers that an export runs, and the way back to float32 for fine-tuning."""

from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn


def _quantize_rows(weight: Tensor) -> tuple[Tensor, Tensor]:
    scale = weight.detach().abs().amax(1).clamp(min=1e-12) / 127
    return (weight.detach() / scale[:, None]).round().to(torch.int8), scale


class Int8Linear(nn.Module):
    """Stands for ONNX Runtime's integer product while a graph is exported."""

    input_scale: Tensor
    column_codes: Tensor
    scale: Tensor
    bias: Tensor | None

    def __init__(self, linear: nn.Linear, peaks: Tensor) -> None:
        super().__init__()
        # A few input channels are ten times the rest, and would leave those few levels. As in
        # SmoothQuant, the weights take over half of that range.
        usual = peaks.median().clamp(min=1e-6)
        input_scale = (peaks / usual).clamp(min=1).rsqrt()
        codes, scale = _quantize_rows(linear.weight / input_scale)
        self.register_buffer("input_scale", input_scale)
        self.register_buffer("column_codes", codes.T.contiguous())
        self.register_buffer("scale", scale)
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul",
            (inputs * self.input_scale, self.column_codes, self.scale, None, self.bias),
            dtype=inputs.dtype,
            shape=(*inputs.shape[:-1], self.scale.shape[0]),
            version=1,
        )


class Int8Embedding(nn.Module):
    row_codes: Tensor
    scale: Tensor

    def __init__(self, embedding: nn.Embedding) -> None:
        super().__init__()
        codes, scale = _quantize_rows(embedding.weight)
        self.register_buffer("row_codes", codes)
        self.register_buffer("scale", scale[:, None])

    def forward(self, ids: Tensor) -> Tensor:
        look_up = nn.functional.embedding
        return look_up(ids, self.row_codes).float() * look_up(ids, self.scale)


def _input_peaks(encoder: nn.Module, samples: Sequence[list[int]]) -> dict[nn.Module, Tensor]:
    """Return the largest size that each input channel of each linear layer takes."""
    peaks: dict[nn.Module, Tensor] = {}

    def record(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        peak = inputs[0].flatten(0, -2).abs().amax(0)
        peaks[layer] = torch.maximum(peak, peaks.get(layer, peak))

    layers = [module for module in encoder.modules() if isinstance(module, nn.Linear)]
    with ExitStack() as hooks, torch.no_grad():
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(record))
        for ids in samples:
            encoder(torch.tensor([ids]))
    return peaks


def quantize(encoder: nn.Module, samples: Sequence[list[int]]) -> None:
    """Replace the linear layers and the word embeddings, in place. `samples` are token ids."""
    peaks = _input_peaks(encoder, samples)
    for name, module in list(encoder.named_modules()):
        if isinstance(module, nn.Linear):
            encoder.set_submodule(name, Int8Linear(module, peaks[module]))
        elif isinstance(module, nn.Embedding) and name.endswith("word_embeddings"):
            encoder.set_submodule(name, Int8Embedding(module))


def dequantized(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the float32 state that stored weights stand for, whether int8 or not."""
    state = {}
    for name, tensor in weights.items():
        layer, _, kind = name.rpartition(".")
        if kind == "row_codes":
            state[f"{layer}.weight"] = tensor * weights[f"{layer}.scale"]
        elif kind == "column_codes":
            weight = (tensor * weights[f"{layer}.scale"]).T
            state[f"{layer}.weight"] = weight * weights[f"{layer}.input_scale"]
        elif kind not in ("scale", "input_scale"):
            state[name] = tensor
    return state
