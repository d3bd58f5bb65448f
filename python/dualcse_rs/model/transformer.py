"""Runs a model in the Rust core: hands it the weights, in int8 where that changes little."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from . import families
from .calibration import CHECKING_TEXTS, FITTING_TEXTS, quantized
from .families import Backbone
from .folder import SPEC_FILE, WEIGHTS_FILE, Spec, damaged
from .tokens import TextTokenizer
from .weights import Floats, Weights

Head = Literal["mean", "cls", "one-pass", "classifier"]
Norm = tuple[Floats, Floats, float]
FeedForward = tuple[_core.Linear, str, _core.Linear]
# Each text's tokens. A token is its word's id, plus TOKEN_TYPE times its type.
Tokens = Sequence[Sequence[int]]
TOKEN_TYPE = 1 << 32

# A narrower transformer spends most of its time outside the products, so bytes would gain little.
_NARROWEST_INT8 = 128
# The mean and the least cosine with float32 that int8 must reach on the checking texts.
_INT8_COSINES = (0.9993, 0.998)


class _Layer(NamedTuple):
    joined: _core.Linear
    relative: list[Floats]
    merge: _core.Linear
    attention_norm: Norm
    feed_forward: FeedForward
    output_norm: Norm


class _Parts(NamedTuple):
    heads: int
    max_tokens: int
    positions: Floats
    buckets: NDArray[np.uint32]
    norm: Norm
    layers: list[_Layer]
    averages: bool
    gate: _core.Linear | None
    network: FeedForward | None


@dataclass
class Source:
    """A transformer and its head, as they are stored. Making one checks their shapes."""

    weights: Weights
    backbone: Backbone
    head: Head
    prefix: str = ""
    labels: int = 0

    def __post_init__(self) -> None:
        for name, shape in self.backbone.shapes().items():
            part = self.prefix + name.removesuffix(".weight")
            if f"{part}.column_codes" in self.weights:
                self.weights.check(f"{part}.column_codes", shape[::-1])
            elif f"{part}.row_codes" in self.weights:
                self.weights.check(f"{part}.row_codes", shape)
            else:
                self.weights.check(self.prefix + name, shape)

    def open(
        self,
        max_tokens: int,
        samples: Callable[[], tuple[Tokens, Tokens]],
        agree: Callable[[Floats, Floats], bool],
    ) -> "Transformer":
        """Build it in int8 if it is stored so, or if `agree` accepts that in place of float32.

        `samples` gives texts to fit the bytes' ranges on, and others to compare the results on.
        """
        is_int8 = any(name.endswith(".column_codes") for name in self.weights.places)
        if is_int8 or self.backbone.hidden_size < _NARROWEST_INT8:
            return Transformer(self, max_tokens)
        fitting, checking = samples()
        exact = Transformer(self, max(map(len, [*fitting, *checking])))
        inputs, expected = exact.observe(fitting), exact.run(checking)
        del exact
        rounded = Transformer(self, max_tokens, inputs)
        if agree(rounded.run(checking), expected):
            return rounded
        del rounded
        return Transformer(self, max_tokens)

    def rows(self, tokens: NDArray[np.int64]) -> Floats:
        """Return the embedding of each token's word and type."""
        table, scales, types = self._words
        kinds, words = np.divmod(tokens, TOKEN_TYPE)
        if words.max(initial=0) >= len(table):
            raise damaged(self.weights.path, f"it has no embedding for the token {words.max()}")
        rows: Floats = table[words].astype(np.float32, copy=False)
        if scales is not None:
            rows *= scales[words]
        if types is not None:
            rows += types[np.minimum(kinds, len(types) - 1)] if kinds.any() else types[0]
        return rows

    @cached_property
    def _words(self) -> tuple[NDArray[Any], Floats | None, Floats | None]:
        name, shape = self.prefix + families.WORDS, self.backbone.tables()[families.WORDS]
        types = self._table(families.TOKEN_TYPES)
        if f"{name}.row_codes" not in self.weights:
            return self.weights.read(f"{name}.weight", *shape), None, types
        scales = self.weights.floats(f"{name}.scale", shape[0], 1)
        return self.weights.read(f"{name}.row_codes", *shape), scales, types

    def parts(self, max_tokens: int, inputs: dict[str, Floats]) -> _Parts:
        """Pack the weights. A float32 layer becomes int8 if `inputs` has samples of its own."""
        backbone, family, dim = self.backbone, self.backbone.family, self.backbone.hidden_size
        _ = self._words  # Read now, so that no later call needs the file.

        def linear(names: Sequence[str], outputs: int, width: int = dim) -> _core.Linear:
            return self._linear(names, outputs, width, inputs.pop(names[0], None))

        def network(names: Sequence[str], hidden: int, outputs: int) -> FeedForward:
            expand, activation, project = names
            return linear([expand], hidden), activation, linear([project], outputs, hidden)

        layers = []
        for number, relative in enumerate(self._relative):
            at = f"{self.prefix}{family.layers}.{number}."
            names = (at + family.expand, backbone.hidden_act, at + family.project)
            layers.append(
                _Layer(
                    linear([at + name for name in family.joined], dim),
                    relative,
                    linear([at + family.merge], dim),
                    self._norm(at + family.attention_norm),
                    network(names, backbone.intermediate_size, dim),
                    self._norm(at + family.output_norm),
                )
            )
        gate = last = None
        if self.head == "one-pass":
            gate = linear(["head.gate"], 2 * dim)
            last = network(("head.expand", "gelu", "head.project"), 4 * dim, dim)
        elif self.head == "classifier":
            inputs.clear()  # It runs once a text, so it stays in float32.
            last = network(family.classifier, dim, self.labels)
        positions = self._table(families.POSITIONS)
        return _Parts(
            backbone.num_attention_heads,
            max_tokens,
            np.empty(0, np.float32) if positions is None else positions[backbone.first_position :],
            backbone.buckets(max_tokens),
            self._norm(self.prefix + families.EMBEDDING_NORM),
            layers,
            self.head != "cls",
            gate,
            last,
        )

    def _linear(
        self, names: Sequence[str], outputs: int, width: int, samples: Floats | None
    ) -> _core.Linear:
        """Join layers that read the same inputs."""

        def joined(kind: str, *shape: int) -> Floats:
            return np.concatenate([self.weights.floats(f"{name}.{kind}", *shape) for name in names])

        bias = joined("bias", outputs)
        if f"{names[0]}.column_codes" in self.weights:
            codes = [self.weights.read(f"{name}.column_codes", width, outputs) for name in names]
            evening = joined("input_scale", width).reshape(len(names), width)
            if (evening != evening[0]).any():
                raise damaged(self.weights.path, f"{' and '.join(names)} differ in input_scale")
            scales = joined("scale", outputs), evening[0], np.zeros(width, np.float32)
            joint = np.hstack(codes) if len(codes) > 1 else codes[0]
            no_outliers = np.empty(0, np.uint32), np.empty(0, np.float32)
            return _core.Linear.int8(names[0], joint.T, bias, scales, no_outliers)
        weight = joined("weight", outputs, width)
        if samples is None:
            return _core.Linear.floats(names[0], weight, bias)
        return quantized(names[0], weight, bias, samples)

    def _norm(self, name: str) -> Norm:
        dim, floats = self.backbone.hidden_size, self.weights.floats
        weight, bias = floats(f"{name}.weight", dim), floats(f"{name}.bias", dim)
        return weight, bias, self.backbone.layer_norm_eps

    def _table(self, name: str) -> Floats | None:
        shape = self.backbone.tables().get(name)
        return None if shape is None else self.weights.floats(f"{self.prefix}{name}.weight", *shape)

    @cached_property
    def _relative(self) -> list[list[Floats]]:
        """Each layer's tables of relative positions, with a column for each bucket."""
        count, dim = self.backbone.num_hidden_layers, self.backbone.hidden_size
        if (bias := self._table(families.DISTANCE_BIAS)) is not None:
            return [[np.ascontiguousarray(bias.T)]] * count
        if (table := self._table(families.DISTANCES)) is None:
            return [[]] * count
        weight, bias, epsilon = self._norm(self.prefix + families.DISTANCE_NORM)
        table = table - table.mean(1, keepdims=True)
        columns = (table / np.sqrt(table.var(1, keepdims=True) + epsilon) * weight + bias).T
        family, floats = self.backbone.family, self.weights.floats
        query, key, _ = family.joined

        def projected(number: int, part: str) -> Floats:
            name = f"{self.prefix}{family.layers}.{number}.{part}"
            product: Floats = floats(f"{name}.weight", dim, dim) @ columns
            product += floats(f"{name}.bias", dim)[:, None]
            return product

        return [[projected(number, key), projected(number, query)] for number in range(count)]


class Transformer:
    """A transformer with its head, packed in the core."""

    def __init__(
        self, source: Source, max_tokens: int, inputs: dict[str, Floats] | None = None
    ) -> None:
        self._source = source
        self.was_quantized = inputs is not None
        parts = source.parts(max_tokens, inputs or {})
        try:
            self._core = _core.Transformer(parts)
        except ValueError as error:
            raise damaged(source.weights.path, error) from error

    def run(self, texts: Tokens) -> Floats:
        """Return a row for each text: its unit vectors end to end, or its logits."""
        results = self._core.run(self._batch(texts))
        if not np.isfinite(results).all():
            raise damaged(self._source.weights.path, "it gives numbers that are not finite")
        return results.reshape(len(texts), -1)

    def observe(self, texts: Tokens) -> dict[str, Floats]:
        """Return the inputs of each linear layer that reads every token, a row for each channel."""
        seen: dict[str, list[Floats]] = {}
        for name, values in self._core.observe(self._batch(texts)):
            seen.setdefault(name, []).append(values)
        tokens = sum(map(len, texts))
        per_token = [name for name in seen if name == "head.gate" or ".layer." in name]
        return {name: np.concatenate(seen.pop(name)).reshape(-1, tokens) for name in per_token}

    def _batch(self, texts: Tokens) -> tuple[Floats, NDArray[np.uint32], NDArray[np.uint32]]:
        lengths = np.fromiter(map(len, texts), np.uint32, len(texts))
        tokens = np.fromiter(chain.from_iterable(texts), np.int64, int(lengths.sum()))
        used, rows = np.unique(tokens, return_inverse=True)
        return self._source.rows(used), rows.astype(np.uint32), lengths


class CoreRunner:
    """Encodes with any of the four kinds of encoder."""

    def __init__(
        self, folder: Path, spec: Spec, backbone: Backbone, tokenizer: TextTokenizer
    ) -> None:
        self._dim, self._folder, self._settings = spec.dim, folder, (spec, backbone, tokenizer)
        self._suffixes = list(spec.view_tokens or []) if spec.encoder == "cross" else [[]]
        max_tokens = spec.max_tokens + max(map(len, self._suffixes), default=0)
        is_known = all(0 <= token < backbone.vocab_size for token in chain(*self._suffixes))
        if not self._suffixes or not is_known:
            raise damaged(folder / SPEC_FILE, "a cross-encoder needs view_tokens of its vocabulary")
        if spec.dim != backbone.hidden_size or max_tokens > backbone.max_tokens:
            raise damaged(folder / SPEC_FILE, "dim or max_tokens does not fit the backbone")

        def samples() -> tuple[Tokens, Tokens]:
            fitting, checking = (
                self._with_suffixes([tokenizer.split(text)[0] for text in texts])
                for texts in (FITTING_TEXTS, CHECKING_TEXTS)
            )
            return fitting, checking

        weights = Weights([folder / WEIGHTS_FILE])
        head: Head = "one-pass" if spec.encoder == "one-pass" else spec.pooling
        prefixes = ["backbone.", "implicit_backbone."][: 2 if spec.encoder == "bi" else 1]
        sources = [Source(weights, backbone, head, prefix) for prefix in prefixes]
        self.transformers = [source.open(max_tokens, samples, self._agree) for source in sources]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, ((self._folder / WEIGHTS_FILE).read_bytes(), *self._settings)

    def __call__(self, token_ids: Sequence[list[int]]) -> Floats:
        texts, count = self._with_suffixes(token_ids), len(token_ids)
        results = np.hstack([transformer.run(texts) for transformer in self.transformers])
        views = results.reshape(count, -1, self._dim).swapaxes(0, 1)
        return np.broadcast_to(views, (2, count, self._dim))

    def _with_suffixes(self, token_ids: Sequence[list[int]]) -> Tokens:
        return [ids + suffix for ids in token_ids for suffix in self._suffixes]

    def _agree(self, rounded: Floats, exact: Floats) -> bool:
        cosines = (rounded * exact).reshape(-1, self._dim).sum(1)
        return bool(cosines.mean() >= _INT8_COSINES[0] and cosines.min() >= _INT8_COSINES[1])


def _unpickled(weights: bytes, *settings: Any) -> CoreRunner:
    with tempfile.TemporaryDirectory(prefix="dualcse-") as folder:
        Path(folder, WEIGHTS_FILE).write_bytes(weights)
        return CoreRunner(Path(folder), *settings)
