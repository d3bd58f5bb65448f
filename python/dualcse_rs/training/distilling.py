"""Has a teacher score the pairs of texts and statements that would teach a student most."""

import math
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np

from ..analysis.collection import as_statements
from ..analysis.tables import check_destination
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

_PAIRS_PER_CALL = 32
_SECONDS_PER_SAVE = 10
_STATEMENTS_PER_TEXT = 2
_PAIRS_PER_MISTAKE = 4
# Some of a mistake's neighbours are scored already.
_NEIGHBOURS = 32
_ROWS_PER_BLOCK = 4096


class Student:
    """The model to be taught, with its vectors of the texts and the statements."""

    def __init__(
        self,
        model: Model,
        texts: Sequence[str],
        statements: Sequence[str],
        progress: Callable[[int], object],
    ) -> None:
        self._texts = model.encode(texts, progress=progress)
        self._statements = encode_whole(model, statements).explicit
        self._threshold = Loss().threshold if model.threshold is None else model.threshold

    def nearest(self, count: int) -> Iterator[Pair]:
        """Alternate statements' nearest texts with texts' nearest statements, to `count` at least.

        The first teach what is not meant, and the second find what a statement misses.
        """
        depth = math.ceil(count / len(self._statements))
        ranked = topk(self._statements, self._texts, depth).indices
        order = random.Random(0).sample(range(len(ranked)), len(ranked))
        by_statement = ((int(ranked[s, rank]), s) for rank in range(ranked.shape[1]) for s in order)
        texts = random.Random(0).sample(range(len(self._texts)), min(len(self._texts), count))
        found = topk(self._texts.implicit[texts], self._statements, _STATEMENTS_PER_TEXT).indices
        by_text = ((text, s) for text, row in zip(texts, found.tolist(), strict=True) for s in row)
        return filter(None, chain.from_iterable(zip_longest(by_statement, by_text)))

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
        cosines = np.maximum(*(paired_cosines(v, asked) for v in (views.explicit, views.implicit)))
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
        """Score pairs up to `total`: half near ones, and half like the student's mistakes."""
        half = math.ceil(total / 2)
        self._scores.write(self._path)
        try:
            self._score(student.nearest(half), half, teacher, progress)
            first = dict(islice(self.scored.items(), half))
            second = chain(student.near_mistakes(first), student.nearest(total))
            self._score(second, total, teacher, progress)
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
