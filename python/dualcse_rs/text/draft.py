"""A text that is being cleaned, and the way back to the text as typed."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable

Span = tuple[int, int]
Edit = tuple[int, int, str]

# Cleaning leaves these where it took something out. All of them count as white space.
BREAK = "\x1c"  # A passage ends here.
PAUSE = "\x1f"  # One may end here.
QUOTE, UNQUOTE = "\x1d", "\x1e"  # Around somebody else's words.


class Draft:
    """Applies edits in rounds, and maps a span of the result to the original."""

    def __init__(self, text: str) -> None:
        self.text = text
        # For each round, where its edits start and end in its result, and what they replaced.
        self._rounds: list[tuple[list[int], list[int], list[Span]]] = []

    def edit(self, edits: Iterable[Edit]) -> None:
        """Replace spans, which are in order and apart."""
        pieces: list[str] = []
        starts, ends, replaced = [], [], []
        done = shift = 0
        for start, end, new in edits:
            pieces += self.text[done:start], new
            done = end
            if len(new) != 1 or end - start != 1:
                starts.append(start + shift)
                shift += len(new) - (end - start)
                ends.append(end + shift)
                replaced.append((start, end))
        if pieces:
            self.text = "".join(pieces) + self.text[done:]
        if replaced:
            self._rounds.append((starts, ends, replaced))

    def replace(self, pattern: re.Pattern[str], new: str | Callable[[re.Match[str]], str]) -> None:
        """Replace each match."""
        self.edit(
            (*match.span(), text)
            for match in pattern.finditer(self.text)
            if (text := new if isinstance(new, str) else new(match)) != match[0]
        )

    def source(self, start: int, end: int) -> Span:
        """Return the part of the original that a span, which is not empty, came from."""
        for starts, ends, replaced in reversed(self._rounds):
            if (n := bisect_right(starts, start) - 1) >= 0:
                start = replaced[n][0] if start < ends[n] else replaced[n][1] + start - ends[n]
            if (n := bisect_left(starts, end) - 1) >= 0:
                end = replaced[n][1] + max(0, end - ends[n])
        return start, end
