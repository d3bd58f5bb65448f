"""The one training loop, on transformers' Trainer: schedules, precision, checkpoints, loggers."""

import copy
import json
import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

import torch
import transformers
from torch import Tensor, nn

from ..model.network import Network
from .freezing import FreezeLayers
from .recipe import Settings
from .validation import Measures

Figures = dict[str, float]

_VALIDATIONS_PER_RUN = 5
_STEPS_PER_LOG = 10


class Watcher(Protocol):
    """Is told how a run goes."""

    def note(self, message: str) -> None: ...
    def stepped(self, step: int, steps: int) -> None: ...
    def validated(self, step: int, loss: float | None, figures: Figures) -> None: ...


class Objective(nn.Module):
    """A training method: the loss of each step, and the figures of the weights as they are."""

    def __init__(self, network: Network, steps: int, settings: Settings) -> None:
        super().__init__()
        self.network = network
        self.encoder = network.encoder
        self.steps = steps
        self.freezing = FreezeLayers(network.encoder, settings.freeze_layers_after)
        self._tokenizer = copy.copy(network.tokenizer)
        if settings.train_tokens:
            self._tokenizer.max_tokens = min(settings.train_tokens, network.spec.max_tokens)
        # Shown beside the figures, without a say in which checkpoint is kept.
        self.diagnostics: Figures = {}

    def loss(self, step: int) -> Tensor:
        raise NotImplementedError

    def figures(self) -> Measures:
        """Higher is better. The checkpoint with the best mean is kept; with none, the last."""
        raise NotImplementedError

    def forward(self, step: int) -> dict[str, Tensor]:
        return {"loss": self.loss(step)}

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        return [self._tokenizer.split(text)[0] for text in texts]

    def describe_cuts(self, texts: Iterable[str]) -> str:
        """Return a sentence on the texts past the length limit, or nothing if there are none."""
        limit = self._tokenizer.max_tokens
        # A token takes a byte at least, so most texts need no counting.
        long = (text for text in texts if len(text.encode()) > limit - 3)
        cut = sum(self._tokenizer.count(text) > limit for text in long)
        return f" {cut:,} texts are longer than {limit} tokens, and are cut." if cut else ""

    def in_float32(self) -> AbstractContextManager[object]:
        """For losses: bf16 has too few digits for cosines divided by a small temperature."""
        return torch.autocast(self.network.device.type, enabled=False)


def uses_bf16(settings: Settings) -> bool:
    if settings.precision != "auto":
        return settings.precision == "bf16"
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = torch.cpu.get_capabilities()
    # On Intel without AMX, bf16 products are slower than float32 ones. Only AMD has SSE4a.
    return bool(features.get("amx_bf16") or (features.get("avx512_bf16") and features.get("sse4a")))


def in_precision(network: Network, settings: Settings) -> AbstractContextManager[object]:
    return torch.autocast(network.device.type, torch.bfloat16, enabled=uses_bf16(settings))


def measure(objective: Objective, settings: Settings) -> Measures:
    with in_precision(objective.network, settings):
        return objective.figures()


def values_of(measures: Measures) -> Figures:
    return {name: measured.figure.value for name, measured in measures.items()}


def fit(
    objective: Objective, settings: Settings, folder: Path, watcher: Watcher, *, keep_best: bool
) -> None:
    """Train from the last whole checkpoint in `folder`, if any, and leave the best weights in."""
    steps = min(objective.steps, settings.max_steps or objective.steps)
    interval = min(settings.validate_every or math.ceil(steps / _VALIDATIONS_PER_RUN), steps)
    arguments = transformers.TrainingArguments(
        output_dir=str(folder),
        max_steps=steps,
        # An item is a step's number; the objective makes the batch.
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        learning_rate=settings.learning_rate,
        warmup_steps=math.ceil(settings.warmup * steps),
        weight_decay=settings.weight_decay,
        use_cpu=not torch.cuda.is_available(),
        bf16=uses_bf16(settings),
        seed=settings.seed,
        eval_strategy="steps",
        eval_steps=interval,
        save_steps=interval,
        save_total_limit=2,
        load_best_model_at_end=keep_best,
        metric_for_best_model="mean" if keep_best else None,
        logging_steps=min(_STEPS_PER_LOG, interval),
        logging_nan_inf_filter=False,
        report_to=settings.report_to or "none",
        disable_tqdm=True,
        ddp_find_unused_parameters=bool(settings.freeze_layers_after),
    )
    # Several GPUs are used through one process each, never through DataParallel.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    # Every process takes the same step, and encodes its share of that batch.
    numbers = [step for step in range(steps) for _ in range(arguments.world_size)]
    trainer = _Trainer(
        objective,
        arguments,
        data_collator=lambda items: {"step": items[0]},
        train_dataset=numbers,
        eval_dataset=[0],
        callbacks=[objective.freezing, _Relay(watcher)],
    )
    trainer.objective, trainer.settings = objective, settings
    trainer.remove_callback(transformers.PrinterCallback)
    watcher.note(f"Training for {steps:,} steps, at a rate of {settings.learning_rate:g}.")
    checkpoint = _last_whole_checkpoint(folder)
    if checkpoint:
        watcher.note(f"Resuming from {checkpoint}.")
    trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)


class _Trainer(transformers.Trainer):
    objective: Objective
    settings: Settings

    def evaluate(self, *_args: Any, **_kwargs: Any) -> Figures:
        figures = values_of(measure(self.objective, self.settings))
        if figures:
            figures["mean"] = sum(figures.values()) / len(figures)
        figures |= self.objective.diagnostics
        metrics = {f"eval_{name}": figure for name, figure in figures.items()}
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(
            self.args, self.state, self.control, metrics
        )
        return metrics


class _Relay(transformers.TrainerCallback):
    """Passes the Trainer's events on to a Watcher."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._losses: list[float] = []

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._watcher.stepped(state.global_step, state.max_steps)
        if state.global_step == state.max_steps:
            control.should_log = control.should_evaluate = control.should_save = True

    def on_log(self, args: Any, state: Any, control: Any, **event: Any) -> None:
        if (loss := event["logs"].get("loss")) is not None:
            if not math.isfinite(loss):
                raise ValueError(
                    f"The loss became {loss} by step {state.global_step}. "
                    "Train again with a lower learning rate."
                )
            self._losses.append(loss)

    def on_evaluate(self, args: Any, state: Any, control: Any, **event: Any) -> None:
        figures = {name.removeprefix("eval_"): value for name, value in event["metrics"].items()}
        loss = sum(self._losses) / len(self._losses) if self._losses else None
        self._losses.clear()
        self._watcher.validated(state.global_step, loss, figures)


def _last_whole_checkpoint(folder: Path) -> Path | None:
    """The Trainer writes its state last, so a checkpoint whose state parses is whole."""
    whole = {}
    for state in folder.glob("checkpoint-*/trainer_state.json"):
        try:
            whole[json.loads(state.read_bytes())["global_step"]] = state.parent
        except json.JSONDecodeError:
            continue
    return whole[max(whole)] if whole else None
