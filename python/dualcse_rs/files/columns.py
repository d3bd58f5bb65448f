"""The columns of a table: its header, their names, and which hold the text and the ids."""

import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, zip_longest
from typing import Any

from .source import Findings

SAMPLE_ROWS = 60
TEXT_NAMES = (
    *("text", "body", "comment", "comments", "complaint", "content", "description", "feedback"),
    *("fulltext", "message", "review", "reviewbody", "reviews", "reviewtext", "sentence", "tweet"),
    *("utterance", "verbatim"),
)
# Only names for the record itself: user_id or product_id may be unique in one export by chance.
# Indexes hold the ids that these give, so one more name would give their rows second copies.
ID_NAMES = (
    *("id", "uuid", "commentid", "docid", "documentid", "feedbackid", "messageid", "responseid"),
    *("reviewid", "ticketid", "tweetid"),
)
NO_ID_COLUMN = "none"
_LABEL_WORDS = ("address", "agent", "headline", "location", "name", "subject", "summary", "title")
_TEXT_WORDS = (*TEXT_NAMES, "narrative", "selftext")
_OPEN_ENDED = "open-ended response"

Cells = Sequence[Any]
Sample = dict[str, list[Any]]


@lru_cache(maxsize=1 << 16)
def column_key(name: str) -> str:
    """Return a column's name without what varies between exports: case, spaces, `_` and `-`."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"[\s_-]+", "", folded) or folded


def match_names(wanted: str, names: Iterable[str]) -> list[str]:
    """Return the name that is `wanted`, or else those that differ only in case and spacing."""
    key = column_key(wanted)
    similar = [name for name in names if column_key(name) == key]
    return [wanted] if wanted in similar else similar


def resolve_alias(name: str, names: Iterable[str], aliases: Mapping[str, str]) -> str:
    """Return the column for which `name` is another name, unless a column has that name itself."""
    found = match_names(name, aliases)
    return aliases[found[0]] if len(found) == 1 and not match_names(name, names) else name


def known_spellings(
    names: Sequence[str], known: Iterable[str], aliases: Mapping[str, str]
) -> dict[str, str]:
    """Map a column such as "Stars" to an index's "stars", so that one filter finds both."""
    spellings: dict[str, list[str]] = {}
    for name in known:
        spellings.setdefault(column_key(name), []).append(name)
    own, present = Counter(map(column_key, names)), set(names)
    others = [(old, new) for old, new in aliases.items() if new in present]
    return {
        name: found[0]
        for spelling, name in chain(others, zip(names, names, strict=True))
        if len(found := spellings.get(column_key(spelling), [])) == 1
        and own[column_key(spelling)] == (spelling == name)
    }


def list_names(names: Iterable[str]) -> str:
    """Join names for a message."""
    shown = [repr(name[:60]) for name in names]
    more = f" and {len(shown) - 40:,} more" if len(shown) > 40 else ""
    return (", ".join(shown[:40]) or "none") + more


def count_expected(names: Iterable[object], expect: Collection[str]) -> int:
    """Count the names that are among the expected ones."""
    keys = {column_key(name) for name in names if isinstance(name, str) and len(name) <= 1000}
    return len(keys.intersection(map(column_key, expect)))


def is_blank(cell: object) -> bool:
    """Tell whether a cell holds nothing."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_number(cell: object) -> bool:
    """Tell whether a cell looks like a number, which the name of a column seldom does."""
    return isinstance(cell, int | float) or re.fullmatch(r"-?[\d.]+", str(cell).strip()) is not None


def extent(cells: Cells) -> int:
    """Return the number of cells up to the last that holds something."""
    count = len(cells)
    while count and is_blank(cells[count - 1]):
        count -= 1
    return count


class Header:
    """The column names of a grid. A repeated name gets a number, and a missing one its position.

    `start` is the position of the first row below it.
    """

    def __init__(self, cells: Cells, start: int = 1) -> None:
        self.start, self.width = start, extent(cells)
        self.names: dict[int, str] = {}
        self.found = Findings()
        counts: Counter[str] = Counter()
        for position, cell in enumerate(cells):
            if not is_blank(cell):
                name = unique = str(cell).strip()
                counts[name] += 1
                while counts[unique] > (unique == name):
                    unique = f"{name} ({counts[name]})"
                    counts[name] += bool(counts[unique])
                if unique != name:
                    counts[unique] += 1
                    self.found.repeats[unique] = name
                self.names[position] = unique
        self._empty = dict.fromkeys(self.names.values())

    def name(self, position: int) -> str:
        """Return the name of the column at a position."""
        return self.names.get(position) or f"column {position + 1}"

    def name_cells(self, cells: Cells) -> dict[str, Any]:
        """Return a row's cells by name. Empty cells of nameless columns are left out."""
        if len(cells) == self.width == len(self.names):
            return dict(zip(self._empty, cells, strict=True))
        return self._empty | {
            self.name(position): cell
            for position, cell in enumerate(cells)
            if cell is not None and (position in self.names or not is_blank(cell))
        }

    def report(self, found: Findings) -> None:
        """Add what this header says about the columns to what is known of its source."""
        found.aliases |= self.found.aliases
        found.repeats |= self.found.repeats
        found.open_ended |= self.found.open_ended
        found.is_survey |= self.found.is_survey


def find_header(
    sample: Sequence[Cells], expect: Collection[str], *, surveys: bool = True
) -> Header | None:
    """Return the header, below any title, or None if all rows are empty."""
    position = _header_position(sample, expect)
    if position is None:
        return None
    plain = Header(sample[position], position + 1)
    used = [n for n, cells in enumerate(sample[: position + 6]) if extent(cells)] if surveys else []
    for at in range(len(used) - 1):
        first, second, *below = (
            ["" if cell is None else str(cell).strip() for cell in sample[n]]
            for n in used[at : at + 4]
        )
        has_import_ids = bool(below) and any(re.match(r"\{.ImportId.:", cell) for cell in below[0])
        if names := _qualtrics(first, second, has_import_ids) or _monkey(first, second, below):
            header = Header(names, used[at + 1 + has_import_ids] + 1)
            header.found.is_survey = True
            marks = enumerate(below[0] if has_import_ids else second)
            header.found.open_ended = {
                header.name(n)
                for n, mark in marks
                if "_TEXT" in mark or mark.lower() == _OPEN_ENDED
            }
            codes = Header(first)
            for other in (plain, codes):
                for n in header.names.keys() & (other.names if other is codes else header.names):
                    if other.name(n) not in header._empty:
                        header.found.aliases[other.name(n)] = header.name(n)
            return header
    return plain


def _qualtrics(codes: list[str], questions: list[str], has_import_ids: bool) -> list[str]:
    """Name the columns of Qualtrics by their questions. Its workbooks lack the third row."""
    pairs = list(zip_longest(codes, (" ".join(q.split()) for q in questions), fillvalue=""))
    repeated = {column_key(q) for code, q in pairs if column_key(code) in (column_key(q), "v1")}
    if not has_import_ids and not repeated & {"startdate", "recordeddate", "responseid"}:
        return []
    if codes == questions and not has_import_ids:
        return []
    counts = Counter(question for _, question in pairs)
    return [
        code
        if column_key(question) in ("", column_key(code))
        else question + f" ({code})" * (counts[question] > 1)
        for code, question in pairs
    ]


def _monkey(questions: list[str], answers: list[str], below: list[list[str]]) -> list[str]:
    """Name the columns of SurveyMonkey, where a question spans the columns of its answers."""
    is_marked = _OPEN_ENDED in map(str.lower, answers) and (below or not answers[0])
    lacks_respondent = column_key(questions[0]) == "respondentid" and not answers[0]
    if _OPEN_ENDED in map(str.lower, chain(*below)) or not (
        is_marked or (lacks_respondent and ("Response" in answers or "" in questions))
    ):
        return []
    names, spanning = [], ""
    for question, answer in zip_longest(questions, answers, fillvalue=""):
        spanning = question or spanning
        if answer.lower() in ("", "response", _OPEN_ENDED):
            names.append(spanning if answer else question)
        else:
            names.append(f"{spanning} - {answer}")
    return names


def _header_position(sample: Sequence[Cells], expect: Collection[str]) -> int | None:
    filled = [sum(not is_blank(cell) for cell in cells) for cells in sample]
    used = [n for n, count in enumerate(filled) if count]
    if not used:
        return None
    usual = statistics.median_low(filled[n] for n in used)
    usual_extent = statistics.median_high(extent(sample[n]) for n in used)
    # One name may be missing, as above the row numbers that pandas writes.
    wide = [n for n in used if filled[n] >= usual - 1 and extent(sample[n]) >= min(usual, 2)]

    def could_follow_title(n: int) -> bool:
        stands_out = n == 0 or not filled[n - 1] or max(filled[:n]) < filled[n]
        return stands_out or str(sample[n - 1][0]).startswith("#")

    named = [
        n
        for n in wide
        if (n == used[0] or (could_follow_title(n) and not any(map(is_number, sample[n]))))
        and count_expected(sample[n], expect)
    ]
    if named:
        return max(named, key=lambda n: (count_expected(sample[n], expect), filled[n]))
    if count_expected(sample[used[0]], expect) and used[1:2] == [used[0] + 1]:
        return used[0]
    complete = (n for n in wide if extent(sample[n]) >= usual_extent)
    return next((n for n in complete if not any(map(is_number, sample[n]))), wide[0])


def find_column(wanted: str, names: Collection[str], aliases: Mapping[str, str], file: str) -> str:
    """Return the column that the user named."""
    found = match_names(resolve_alias(wanted, names, aliases), names)
    if len(found) != 1:
        raise ValueError(f"{file} has no column {wanted!r}. Its columns are: {list_names(names)}.")
    return found[0]


def likely_id_columns(names: Collection[str]) -> list[str]:
    """Return the columns whose names say that they identify the rows."""
    return match_names("id", names) or [name for name in names if column_key(name) in ID_NAMES]


def likely_text_columns(sample: Sample) -> list[str]:
    """Return the columns that are likeliest to hold the text, by their names and their words."""
    known = [name for name in sample if _is_text_name(name)]
    prose = dict.fromkeys(name for name, cells in sample.items() if is_prose(cells))
    return (
        [name for name in known if name.lower().split(" (")[0] == "text"]
        or [name for name in known if name in prose]
        or [name for name in known if not sample[name]]
        or list(prose)
        or known
        or list(sample)
    )


def choose_text_column(
    sample: Sample, repeats: Mapping[str, str], file: str, open_ended: Collection[str] = ()
) -> str:
    """Return the one column that is sensible as the text."""
    sample = {name: cells for name, cells in sample.items() if name not in repeats}
    free = {name: cells for name, cells in sample.items() if not _holds_choices(name, cells)}
    # A question that most people answer in a word still has sentences from some.
    wordy = [name for name, cells in free.items() if any(is_prose([cell], 4) for cell in cells)]
    strong = [
        name
        for name, cells in free.items()
        if (is_prose(cells, 1) if _is_text_name(name) else is_prose(cells))
        and _last_word(name) not in _LABEL_WORDS
    ]
    if strong:
        depth = min(map(_depth, strong))
        free = {name: cells for name, cells in free.items() if _depth(name) <= depth}
    choices = likely_text_columns(free)
    if not any(_is_text_name(name) or is_prose(free[name]) for name in choices):
        former = likely_text_columns(sample)
        is_sensible = len(sample) == 1 or all(
            _is_text_name(name) or _are_sentences(sample[name]) for name in former
        )
        choices = wordy or (former if is_sensible else list(sample))

    choices = [name for name in choices if name in open_ended and sample[name]] or choices
    repeated, is_jira = set(repeats.values()), bool(match_names("Issue key", sample))
    has_questions = any("?" in name or len(name) > 40 for name in choices)
    preferences: list[Callable[[str], bool]] = [
        lambda name: name not in repeated,
        lambda name: is_jira and name == "Description",
        lambda name: not has_questions and _last_word(name) not in _LABEL_WORDS,
        lambda name: not has_questions and _last_word(name) in _TEXT_WORDS,
    ]
    if all(sample[name] and is_prose(sample[name]) for name in choices):
        for is_preferred in preferences:
            choices = list(filter(is_preferred, choices)) or choices
    if len(choices) != 1:
        raise ValueError(
            f"It is unclear which column of {file} holds the text: {list_names(choices)}. "
            "Name one with `text_column=`, or several with `text_columns=`."
        )
    return choices[0]


def is_prose(cells: Cells, words_a_cell: int = 3) -> bool:
    """Tell whether cells hold several words each, on average."""
    words = (word for cell in cells if isinstance(cell, str) for word in cell[:200].split())
    needed = words_a_cell * len(cells)
    for word in words:
        needed -= any(map(str.isalpha, word))
        if not needed:
            return True
    return False


def reads_as_text(name: str) -> bool:
    """Tell whether a column's name is more like a text, as where a file has no header."""
    return is_prose([name]) and "?" not in name and _last_word(name) not in _TEXT_WORDS


def _holds_choices(name: str, cells: Cells) -> bool:
    """Tell whether cells repeat a few answers, of which a check box joins several."""
    if column_key(name) == "text" or (_is_text_name(name) and _are_sentences(cells)):
        return False
    texts = [cell[:400] for cell in cells if isinstance(cell, str)]
    parts = Counter(part.strip() for text in texts for part in re.split("[,;|]", text))
    repeated = sum(len(part) * count for part, count in parts.items() if count > 1)
    is_few = len(texts) >= 3 and len(parts) <= max(12, len(texts) // 5)
    return is_few and repeated >= 0.7 * sum(len(part) * count for part, count in parts.items())


def _are_sentences(cells: Cells) -> bool:
    ended = sum(str(cell).endswith((".", "!", "?")) for cell in cells)
    return is_prose(cells, 3 if 2 * ended > len(cells) else 8)


def _is_text_name(name: str) -> bool:
    return column_key(name.rpartition(".")[2]) in TEXT_NAMES


def _last_word(name: str) -> str:
    return "".join(re.findall("[A-Z]?[a-z]+|[A-Z]+", name[-40:])[-1:]).lower()


def _depth(name: str) -> int:
    return 0 if " " in name else name.rstrip(".").count(".")
