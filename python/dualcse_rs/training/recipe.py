"""Training settings, read from TOML. docs/training.md explains each.

A new setting defaults to UNSET, which is not stored, so that stored runs and results still match.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType, field

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]
Share = Annotated[float, Meta(ge=0, lt=1)]

_OWN_DATA_HOLDOUT = 0.1


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the trainer needs, whatever the method."""

    model: str = "bundled"
    pooling: Literal["mean", "cls"] | None = None
    max_tokens: Annotated[int, Meta(ge=4)] | None = None
    train_tokens: Annotated[int, Meta(ge=4)] | None = None
    dropout: Share | None = None
    freeze_word_embeddings: bool = False
    freeze_layers_after: list[Share] = []
    epochs: Positive = 3
    max_steps: Count | None = None
    batch_size: int = 32
    learning_rate: Positive = 5e-5
    warmup: Share = 0.05
    weight_decay: Weight = 0.01
    precision: Literal["auto", "float32", "bf16"] = "auto"
    validate_every: Count | None = None
    keep: Literal["best", "last"] | UnsetType = UNSET
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    report_to: list[str] = []

    def __post_init__(self) -> None:
        if self.batch_size < 2:
            raise ValueError("batch_size must be at least 2: the rest of a batch are the negatives")


class Loss(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The weight of each loss in losses.py. The defaults are the paper's loss alone."""

    temperature: Positive = 0.05
    paper: Weight = 1
    contradictions: bool = True
    intra_sentence: bool = True
    ranking: Weight = 0
    opposite_margin: Weight | UnsetType = UNSET
    entailment: Weight = 0
    threshold: Share = 0.65
    implicitness: Weight = 0
    hold: Weight = 0
    soft: Weight | UnsetType = UNSET
    guided: Weight | UnsetType = UNSET


# Keeps what the starting model knows, and copes with rows that lack hypotheses.
FINE_TUNING_LOSS = Loss(paper=0, ranking=1, entailment=1, implicitness=0.5, hold=2)


class Source(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Rows that share batches."""

    name: str
    files: Annotated[list[str], Meta(min_length=1)]
    format: Literal["rows", "figqa", "snli", "texts"] = "rows"
    labels: str | None = None
    scores: str | UnsetType = UNSET
    subjects: list[str] = []
    validation: str | None = None
    holdout: Share = 0
    set_aside: Share = 0
    repeat: Positive = 1
    shuffle_names: bool = False
    loss: dict[str, Any] = {}


class Topics(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Plain statements for the tags of rows, and how their topics relate."""

    statements: str
    broader: dict[str, str] = {}
    related: list[list[str]] = []
    general: str | None = None


class Recipe(Settings, frozen=True, kw_only=True):
    """The settings of `dualcse train dualcse`."""

    encoder: Literal["one-pass", "cross", "bi"] | None = None
    loss: Loss = field(default_factory=lambda: FINE_TUNING_LOSS)
    sources: list[Source] = []
    topics: Topics | None = None
    sts_dev: str | None = None
    exclude: list[str] = []
    export_int8: bool = False
    continues: str | UnsetType = UNSET
    guides: list[str] | UnsetType = UNSET
    guide_share: Share | UnsetType = UNSET

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({source.name for source in self.sources}) < len(self.sources):
            raise ValueError("each source needs a name of its own")
        if self.guide_share and not self.guides:
            raise ValueError("guide_share needs guides")
        for source in self.sources:
            self.loss_of(source)

    def with_data(
        self, data: Path, validation: Path | None, scores: Path | None = None
    ) -> "Recipe":
        """Without sources, train on a user's file, or on a folder's train.csv and val.csv."""
        if self.sources:
            if validation:
                raise ValueError("This recipe names its own validation rows. Drop `validation=`.")
            if scores:
                raise ValueError("This recipe names its own sources. Drop `scores=`.")
            return self
        if data.is_dir() and not scores:
            if validation is None and (data / "val.csv").exists():
                validation = data / "val.csv"
            data = data / "train.csv"
        source = Source(
            name="data",
            files=[str(data.absolute())],
            validation=str(validation.absolute()) if validation else None,
            holdout=0 if validation else _OWN_DATA_HOLDOUT,
            scores=str(scores.absolute()) if scores else UNSET,
        )
        return msgspec.structs.replace(self, sources=[source])

    def loss_of(self, source: Source) -> Loss:
        # A teacher's scores are worth more than the yes or no that they round to.
        is_soft = source.scores and self.loss.soft is UNSET
        own = {"soft": 1, "ranking": 0, "entailment": 0} if is_soft else {}
        loss = msgspec.convert(msgspec.to_builtins(self.loss) | own | source.loss, Loss)
        if not (
            loss.paper
            or loss.ranking
            or loss.entailment
            or loss.implicitness
            or loss.hold
            or loss.soft
            or loss.guided
        ):
            raise ValueError(f"every loss of the source {source.name!r} has weight 0")
        return loss


class SentenceSettings(Settings, frozen=True, kw_only=True):
    """What SimCSE and CLVNS share."""

    epochs: Positive = 1
    batch_size: int = 64
    learning_rate: Positive = 3e-5
    temperature: Positive = 0.05
    mlp_head: bool = False


class SimcseRecipe(SentenceSettings, frozen=True, kw_only=True):
    """The settings of `dualcse train simcse`."""

    supervised: bool = False


class ClvnsRecipe(SentenceSettings, frozen=True, kw_only=True):
    """The settings of `dualcse train clvns`."""

    losses: Annotated[tuple[Literal["cl", "rank", "aux"], ...], Meta(min_length=1)] = (
        "rank",
        "aux",
    )
    margin: Positive = 0.2
    aux_weight: Positive = 0.001
    neutral: Literal["virtual", "uniform", "normal"] = "virtual"
    noise: Positive = 0.75
    noise_alone: bool = False
    step: Positive = 1
    compare: Literal["tokens", "sentences"] = "tokens"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise_alone and self.neutral == "virtual":
            raise ValueError('noise_alone needs neutral = "uniform" or "normal"')


SettingsT = TypeVar("SettingsT", bound=Settings)


def read_recipe(kind: type[SettingsT], path: Path | None, given: dict[str, Any]) -> SettingsT:
    """Return the defaults, overridden by the file, overridden by the values given but None."""
    try:
        written = msgspec.toml.decode(path.read_text(encoding="utf-8-sig")) if path else {}
        return msgspec.convert(written | {k: v for k, v in given.items() if v is not None}, kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ValueError(
            f"Bad setting in {f'{path} or ' if path else ''}the options: {error}. "
            f"The settings are {', '.join(kind.__struct_fields__)}; see docs/training.md."
        ) from error


class Paths(Struct, frozen=True):
    """Finds a recipe's files: under `data` after "{data}", otherwise beside the recipe."""

    data: Path
    recipe_folder: Path

    def __call__(self, written: str) -> Path:
        if written.startswith("{data}"):
            return self.data / written.removeprefix("{data}").lstrip("/")
        return self.recipe_folder / written
