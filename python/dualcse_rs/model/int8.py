"""Int8 weights: the layers that an export runs, and the way back to float32 for fine-tuning."""

import torch
from torch import Tensor, nn


def _quantize_rows(weight: Tensor) -> tuple[Tensor, Tensor]:
    scale = weight.detach().abs().amax(1).clamp(min=1e-12) / 127
    return (weight.detach() / scale[:, None]).round().to(torch.int8), scale


class Int8Linear(nn.Module):
    """Stands for ONNX Runtime's integer product while a graph is exported."""

    column_codes: Tensor
    scale: Tensor
    bias: Tensor | None

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        codes, scale = _quantize_rows(linear.weight)
        self.register_buffer("column_codes", codes.T.contiguous())
        self.register_buffer("scale", scale)
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul",
            (inputs, self.column_codes, self.scale, None, self.bias),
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


def quantize(encoder: nn.Module) -> None:
    """Replace the linear layers and the word embeddings, in place."""
    for name, module in list(encoder.named_modules()):
        if isinstance(module, nn.Linear):
            encoder.set_submodule(name, Int8Linear(module))
        elif isinstance(module, nn.Embedding) and name.endswith("word_embeddings"):
            encoder.set_submodule(name, Int8Embedding(module))


def dequantized(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the float32 state that stored weights stand for, whether int8 or not."""
    state = {}
    for name, tensor in weights.items():
        layer, _, kind = name.rpartition(".")
        if kind in ("row_codes", "column_codes"):
            weight = tensor * weights[f"{layer}.scale"]
            state[f"{layer}.weight"] = weight if kind == "row_codes" else weight.T
        elif kind != "scale":
            state[name] = tensor
    return state
