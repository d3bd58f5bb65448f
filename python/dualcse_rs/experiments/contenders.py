"""Makes the model of a trial, by training it or not, ready to be tested."""

import random
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..arrays.embeddings import DualEmbeddings
from ..model.network import Network
from ..training.dualcse import train_dualcse
from ..training.recipe import ClvnsRecipe, Paths, Recipe, Settings, SimcseRecipe
from ..training.run import is_finished
from ..training.sentences import train_sentences
from ..training.sources import read_examples
from ..training.start import starting_network
from ..training.trainer import Watcher, in_precision
from .baselines import FirstLastEncoder, Whitening
from .plan import Trial, key_of

_SENTENCES_TO_WHITEN_ON = 8000


class Contender:
    """Encodes in its trial's precision, and each text once, since tests share texts."""

    def __init__(self, network: Network, settings: Settings) -> None:
        self.name = settings.model
        self.dual = network.spec.encoder != "single"
        self.threshold = network.spec.threshold
        self.whitening: Whitening | None = None
        self._network, self._settings = network.to_best_device(), settings
        self._views: dict[str, NDArray[np.float32]] = {}

    def encode(self, texts: list[str], /) -> DualEmbeddings:
        if new := [text for text in dict.fromkeys(texts) if text not in self._views]:
            with in_precision(self._network, self._settings):
                found = self._network.encode(new)
            self._views |= zip(new, np.stack([found.explicit, found.implicit], 1), strict=True)
        views = np.stack([self._views[text] for text in texts], 1)
        return DualEmbeddings(*(self.whitening(views) if self.whitening else views))


def contender_of(trial: Trial, paths: Paths, models: Path, watcher: Watcher) -> Contender:
    if trial.trains:
        folder = models / key_of(trial)
        if not is_finished(folder):
            _train(trial, paths, folder, watcher)
        return Contender(Network.open(folder), trial.settings)

    network = starting_network(trial.settings, "single")
    if trial.method != "untrained":
        network.encoder = FirstLastEncoder(network.encoder.backbone, network.spec)
    contender = Contender(network, trial.settings)
    if trial.method == "whitening":
        texts = [row.premise for row in read_examples("texts", paths(trial.data))]
        sample = random.Random(0).sample(texts, min(len(texts), _SENTENCES_TO_WHITEN_ON))
        contender.whitening = Whitening(contender.encode(sample).explicit)
    return contender


def _train(trial: Trial, paths: Paths, folder: Path, watcher: Watcher) -> None:
    data = paths(trial.data)
    validation = paths(trial.validation) if trial.validation else None
    if isinstance(trial.settings, Recipe):
        train_dualcse(trial.settings.with_data(data, validation), paths, folder, watcher)
    elif isinstance(trial.settings, SimcseRecipe | ClvnsRecipe):
        train_sentences(trial.settings, data, validation, folder, watcher)
