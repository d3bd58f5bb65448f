"""Has a teacher score the pairs of texts and statements that would teach a student most."""

import math
import random
import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from ..analysis.collection import as_statements
from ..analysis.tables import check_destination
from ..arrays.embeddings import DualEmbeddings
from ..arrays.search import topk
from ..evaluation.encoding import Floats, paired_cosines
from ..files.document_file import ReadOptions
from ..model import Model
from ..model.judge import Judge
from ..retrieval.passages import encode_whole
from .recipe import Loss
from .scores import Scores, chance_of, texts_by_hash

# The position of a text, and of a statement.
Pair = tuple[int, int]

_PAIRS_PER_CALL = 64
_SECONDS_PER_SAVE = 10
_SHARE_FOR_MISTAKES = 0.2
# In each round, a statement asks about this many of its own texts, and one text asks about it.
_TEXTS_PER_STATEMENT = 4
# A yes sends a statement down its ranking, and a no back up: it settles at one yes in three.
_DEEPER, _SHALLOWER = 1.5, 0.82
_DEEPEST = 2048
_PAIRS_PER_MISTAKE = 4
# Some of a mistake's neighbours are scored already.
_NEIGHBOURS = 32
_ROWS_PER_BLOCK = 4096


class Student:
    """The model to be taught, with its vectors of the texts and the statements.

    Further models add their cosines to the first one's, and so bring up texts that it misses.
    """

    def __init__(
        self,
        models: Sequence[Model],
        texts: Sequence[str],
        statements: Sequence[str],
        progress: Callable[[int], object],
    ) -> None:
        views = [model.encode(texts, progress=progress) for model in models]
        self._texts = DualEmbeddings(
            np.hstack([own.explicit for own in views]), np.hstack([own.implicit for own in views])
        )
        self._statements = np.hstack([encode_whole(model, statements).explicit for model in models])
        self._dim = models[0].dim
        self._threshold = Loss().threshold if models[0].threshold is None else models[0].threshold

    def rounds(self, answers: Mapping[Pair, float], total: int) -> Iterator[list[Pair]]:
        """Yield rounds of pairs, each of which must be in `answers` before the next is drawn.

        Each statement looks for the place in its ranking where the teacher turns from yes to no.
        Random texts bring their nearest statement, which finds what a statement misses.
        """
        count = len(self._statements)
        depth = max(_DEEPEST, math.ceil(total / count))
        unasked = [array("i", row) for row in topk(self._statements, self._texts, depth).indices]
        rng = random.Random(0)
        visitors = iter(rng.sample(range(len(self._texts)), len(self._texts)))
        order, places = rng.sample(range(count), count), [float(_TEXTS_PER_STATEMENT)] * count
        while unasked[0]:
            own = [
                (unasked[s].pop(int(rng.random() * min(places[s], len(unasked[s])))), s)
                for _ in range(min(_TEXTS_PER_STATEMENT, len(unasked[0])))
                for s in order
            ]
            texts = list(islice(visitors, count))
            nearest = topk(self._texts.implicit[texts], self._statements, 1).indices[:, 0].tolist()
            yield [*own, *zip(texts, nearest, strict=True)]
            for text, s in own:
                step = _DEEPER if chance_of(answers[text, s]) >= 0.5 else _SHALLOWER
                places[s] = min(max(places[s] * step, 1), depth)

    def near_mistakes(self, scored: Mapping[Pair, float]) -> Iterator[Pair]:
        """Pair each mistake's statement, the worst first, with the texts most like its text."""
        pairs = list(scored)
        chances = np.array([chance_of(odds) for odds in scored.values()])
        blocks = range(0, len(pairs), _ROWS_PER_BLOCK)
        ours = np.concatenate([self._chances(pairs[at : at + _ROWS_PER_BLOCK]) for at in blocks])
        errors = np.where((ours >= 0.5) != (chances >= 0.5), np.abs(ours - chances), 0)
        taken = set(pairs)
        for at in np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)]:
            text, statement = pairs[at]
            alike = topk(self._texts.implicit[text], self._texts.implicit, _NEIGHBOURS).indices
            new = [
                (other, statement) for other in alike.tolist() if (other, statement) not in taken
            ]
            taken.update(new[:_PAIRS_PER_MISTAKE])
            yield from new[:_PAIRS_PER_MISTAKE]

    def _chances(self, pairs: Sequence[Pair]) -> Floats:
        texts, statements = np.transpose(pairs)
        views, asked = self._texts[texts], self._statements[statements]
        own = [view[:, : self._dim] for view in (views.explicit, views.implicit)]
        cosines = np.maximum(*(paired_cosines(view, asked[:, : self._dim]) for view in own))
        chances: Floats = 1 / (1 + np.exp((self._threshold - cosines) / Loss().temperature))
        return chances


class Distillation:
    """The scores of some texts and statements, begun or taken up from the file at `path`."""

    def __init__(
        self,
        path: Path,
        source: Path,
        reading: ReadOptions,
        statements: Sequence[str],
        teacher: str,
    ) -> None:
        self.statements = as_statements(list(dict.fromkeys(statements)))
        self._path = path if path.is_file() else check_destination(path, ".scores")
        self._scores = Scores.read(self._path) if self._path.exists() else Scores(teacher, reading)
        if self._scores.teacher != teacher:
            raise ValueError(
                f"{path} holds the scores of {self._scores.teacher}, and two teachers' scales "
                "differ. Give that one as `teacher=`, or name a new file."
            )
        self._scores.reading = reading
        by_hash = texts_by_hash(source, reading)
        if not by_hash:
            raise ValueError(f"{source} has no text with anything to read.")
        self._hashes, self.texts = list(by_hash), list(by_hash.values())
        texts, asked = ({k: at for at, k in enumerate(keys)} for keys in (by_hash, self.statements))
        # Scores of other texts and statements stay in the file, and take no part.
        self.scored = {
            (texts[text], asked[statement]): odds
            for (text, statement), odds in self._scores.log_odds.items()
            if text in texts and statement in asked
        }

    def extend(
        self, total: int, student: Student, teacher: Judge, progress: Callable[[int], object]
    ) -> None:
        """Score pairs up to `total`: most at the edge of a statement, the rest like mistakes."""
        # A resumed run draws the same pairs again, and finds them scored.
        answers: dict[Pair, float] = {}
        rounds = student.rounds(answers, total)

        def score_rounds(until: float) -> None:
            while len(answers) < until and len(self.scored) < total and (pairs := next(rounds, [])):
                self._score(pairs, total, teacher, progress)
                answers.update((pair, self.scored[pair]) for pair in pairs if pair in self.scored)

        self._scores.write(self._path)
        try:
            score_rounds(total * (1 - _SHARE_FOR_MISTAKES))
            if len(self.scored) < total:
                self._score(student.near_mistakes(answers), total, teacher, progress)
            score_rounds(total)
        finally:
            self._scores.write(self._path)

    def _score(
        self, pairs: Iterable[Pair], total: int, teacher: Judge, progress: Callable[[int], object]
    ) -> None:
        new = (pair for pair in pairs if pair not in self.scored)
        saved = time.monotonic()
        while (wanted := min(total - len(self.scored), _PAIRS_PER_CALL)) > 0:
            if not (batch := list(dict.fromkeys(islice(new, wanted)))):
                return
            odds = teacher.log_odds([(self.texts[t], self.statements[s]) for t, s in batch])
            for (text, statement), found in zip(batch, odds, strict=True):
                key = self._hashes[text], self.statements[statement]
                # Rounded as in the file, so that a resumed run chooses what an unbroken one would.
                rounded = float(np.float16(found))
                self._scores.log_odds[key] = self.scored[text, statement] = rounded
            if time.monotonic() - saved >= _SECONDS_PER_SAVE:
                self._scores.write(self._path)
                saved = time.monotonic()
            progress(len(batch))
