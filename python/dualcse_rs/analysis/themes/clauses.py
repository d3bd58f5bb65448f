"""Cuts the plain statements out of an English passage.

"Sadly the wifi was really slow, so we left" holds "The wifi was slow". There is no parser here:
a statement is a stretch between two breaks that has a subject and a verb, and ends whole. When in
doubt a stretch is refused, since a theme has many passages and needs one name.
"""

import re
from collections.abc import Iterator

from ...text import words as english
from ...text.words import AUXILIARIES, DETERMINERS, listed

MOST_WORDS = 14

_PRONOUNS = listed("everyone everything i it nobody nothing people someone there they this we you")
_PERSONS = listed("he i she they we you")
_ARTICLES = DETERMINERS | listed("all most some")
_BEING = listed("am are aren't be been is isn't was wasn't were weren't")
_HAVING = listed("had has have")
_VERBS = english.VERBS | listed(
    "allows causes crashes freezes gives helps lacks prevents protects runs seemed shows stole"
)
_PREPOSITIONS = english.PREPOSITIONS | listed("after before over through")
_JOINS = listed(
    "although as because but cause except however once plus since so then though until when "
    "whenever whereas while whilst yet"
)
# Nothing is claimed after one of these, and the thought before it is not yet whole.
_SUPPOSING = listed("how if nor than unless what where whether which who whom whose why")
_FILLERS = listed(
    "absolutely actually already also basically certainly completely definitely even exceptionally "
    "extremely fairly honestly incredibly just literally now pretty quite rather really recently "
    "simply somewhat still super totally truly very exactly kinda"
)
_OPENERS = _JOINS | listed(
    "and anyway finally first hello hi luckily oh ok okay or overall please sadly that therefore "
    "today unfortunately well yes yesterday"
)
_ADVERBS = listed("always never not often only to")
_GRAMMAR = _PRONOUNS | _PERSONS | _ARTICLES | AUXILIARIES | _PREPOSITIONS | _JOINS | _ADVERBS
_GRAMMAR |= _SUPPOSING | _BEING | listed("and being get him me no one or that them us")
_DANGLING = (english.UNFINISHED | english.SELDOM_LAST | _ARTICLES | _ADVERBS | _FILLERS) | listed(
    "became being best feel felt find found get going got its make made more need other same see "
    "seem seemed seems told too tried try want wanted went worst"
)

_UNCLAIMED = english.REPORTING | listed("told wanted")
_INTRANSITIVE = listed("arrive broke crashes fits freezes help helps load open smells work works")

_TOKEN = re.compile(r"[^\s,;:.!?()\[\]\u2026\u2013\u2014]+|\S")
_WORD = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*")
_MARKS = frozenset(",;:.!?()[]-\u2026\u2013\u2014")
_LINKS = listed("after and before or that")
# Any other word just goes on with its stretch.
_TURNS = _MARKS | _LINKS | _JOINS | _SUPPOSING | _PERSONS | _FILLERS
_BEFORE_VERB = AUXILIARIES | _ADVERBS
_HELPING = _BEFORE_VERB | _BEING
_EXTRAS = (_PREPOSITIONS - {"like", "of", "than", "to"}) | {"and"}
# A pattern is tried only if the text has its hint, which is far quicker to look for.
_REWORDINGS = [
    (re.compile(hints).search, re.compile(pattern, re.IGNORECASE), plain)
    for hints, pattern, plain in (
        ("can(?: not|'?t)", r"\b(?:can not|can'?t)\b", "cannot"),
        (
            r"n'?t\b",
            r"\b(does|do|did|is|are|was|were|has|have|could|would|should)n'?t\b",
            r"\1 not",
        ),
        ("won't", r"\bwon't\b", "will not"),
        (r"i'?m\b", r"\bi'?m\b", "I am"),
        ("'ve", r"\b(i|we|they|you)'ve\b", r"\1 have"),
        ("'re", r"\b(we|they|you)'re\b", r"\1 are"),
        ("'s", r"\b(it|there)'s(?! been| got)", r"\1 is"),
        (
            " (?:so|bit|little) ",
            r"\b(is|are|was|were) (?:so|a (?:little )?bit|a little) (?!of |that |much )",
            r"\1 ",
        ),
    )
]
_ASKING = "I want to know"
_ASKING_WORDS = _ASKING.split()
_QUESTIONS = [
    (re.compile(rf"{pattern}([^,.?]*)\??", re.IGNORECASE), statement)
    for pattern, statement in (
        (r"(how|where) (?:do|can|should|would) i (?!go about)", rf"{_ASKING} \1 to \2."),
        (r"(?:can|could|may) i (?:please )?", r"I want to \1."),
        (r"why (is|are|was|were|has|have)( not)? ((?:my|the) \w+) ", r"\3 \1\2 \4."),
        (r"why (am|was|have) i ", r"I \1 \2."),
        (r"why (is|are|was) there ", r"There \1 \2."),
        (r"(?:what|which) ((?:\w+ ){1,2})(?:do|(can)) (you|i) ", rf"{_ASKING} which \1\3 \2 \4."),
        (r"what (?:is|are) the ", rf"{_ASKING} the \1."),
    )
]


def statements_in(passage: str) -> Iterator[str]:
    """Yield a passage's statements, each also without the phrases at its end."""
    text = passage.replace("\u2019", "'")
    lower = text.lower()
    text = lower if text.isupper() else text
    for is_hinted, pattern, plain in _REWORDINGS:
        if is_hinted(lower):
            text = pattern.sub(plain, text)
    for pattern, plain in _QUESTIONS if lower.startswith(("how", "wh", "c", "may")) else ():
        if question := pattern.match(text):
            text = question.expand(plain) + text[question.end() :]
    for clause in _stretches(_TOKEN.findall(text)):
        words = [word.lower() for word in clause]
        verb = _verb_of(words)
        if verb is None or len(set(words[:verb])) < verb:
            continue
        for end in range(verb + 1, min(len(words), MOST_WORDS) + 1):
            if not _WORD.fullmatch(words[end - 1]):
                break
            if _may_end(words, end) and _is_whole(words[:verb], words[verb:end]):
                yield as_sentence(" ".join(clause[:end]))


def as_sentence(words: str) -> str:
    """Return some words with a capital first, no shouting, and no mark at the end."""
    calm = re.sub(
        r"\b[A-Z']{5,}\b",
        lambda word: word[0].lower(),
        words.strip(" ,.!\u2026\u3002\uff01\uff0c\u0964"),
    )
    calm = re.sub(r"\bi\b(?![.-])", "I", calm)
    return calm[:1].upper() + calm[1:]


def _stretches(tokens: list[str]) -> Iterator[list[str]]:
    """Yield the stretches that may claim something. One that breaks off ends in an ellipsis."""
    words = [token.lower() for token in tokens]
    clause: list[str] = []
    is_claim = True
    for n, (token, word) in enumerate(zip(tokens, words, strict=True)):
        if clause and word not in _TURNS:
            clause.append(token)
            continue
        is_asking = clause[:4] == _ASKING_WORDS and word not in _MARKS
        is_new = word in _LINKS and _verb_of(words[n + 1 :])
        if is_asking:
            clause.append(word if word in _SUPPOSING else token)
        elif word in _MARKS or word in _JOINS or word in _SUPPOSING or is_new:
            is_cut = word in _SUPPOSING or word in ("as", "that")
            if is_claim and word != "?":
                yield [*clause, "..."] if is_cut else clause
            # "I do not think that it is slow" claims nothing of the kind.
            is_doubted = word == "that" and not (is_claim and _is_affirmed(clause))
            clause, is_claim = [], word not in _SUPPOSING and not is_doubted
        elif clause and word in _PERSONS and word != "you":
            clause, is_claim = [token], is_claim and _is_affirmed(clause)
        elif word in _FILLERS and (not n or words[n - 1] != "not"):
            continue
        elif clause or word not in _OPENERS:
            clause.append(token)
    if is_claim:
        yield clause


def _is_affirmed(clause: list[str]) -> bool:
    return english.NEGATIONS.isdisjoint(word.lower() for word in clause)


def _verb_of(words: list[str]) -> int | None:
    """Return where the subject ends, if the words start with one."""
    if len(words) < 3:
        return None
    if words[0] in _PERSONS or (words[0] in _PRONOUNS and _is_verb(words[1])):
        return 1 if words[1] in _BEFORE_VERB or words[1] not in _GRAMMAR else None
    first = int(words[0] in _ARTICLES)
    for n, word in enumerate(words[first:6], first):
        # With no article to mark a noun, "delayed" in "flight delayed again" is no sure verb.
        if n > first and words[n - 1] not in _GRAMMAR:
            if word in AUXILIARIES or (first and (_is_verb(word) or word in _ADVERBS - {"to"})):
                return n
            if word in ("and", "of"):
                continue
        is_inner_article = word in ("the", "my") and words[n - 1] == "of"
        is_noun = word not in _GRAMMAR and _WORD.fullmatch(word) and not word.endswith("ly")
        if not (is_inner_article or is_noun) or (not n and _is_verb(word)):
            return None
    return None


def _is_verb(word: str) -> bool:
    return word in _VERBS or (len(word) > 4 and word.endswith("ed") and word[-3] != "e")


def _may_end(words: list[str], end: int) -> bool:
    """Tell whether a statement can do without the words from `end` on."""
    if end == len(words):
        return True
    last = words[end - 1]
    return words[end] in _EXTRAS and not _is_verb(last) and not last.endswith("ing")


def _is_whole(subject: list[str], predicate: list[str]) -> bool:
    last = predicate[-1]
    if last in _DANGLING or subject[0] in ("he", "she", "his", "her", "you", "your"):
        return False
    if not _UNCLAIMED.isdisjoint(predicate):
        return False
    if predicate[0] in _BEING and predicate[1:-1] in (["the"], ["the", "only"]):
        return False
    rest = [w for w in predicate if w not in _HELPING and w[-2:] != "ly"]
    if len(rest) != 1:
        return bool(rest)
    # One word does after "is" or "has". A verb alone, as in "I would recommend", lacks an object.
    if subject[0] in _PERSONS and last.endswith("ing"):
        return False
    if not _BEING.isdisjoint(predicate):
        return "to" not in predicate
    if predicate[0] in _HAVING and len(predicate) == 2 and not _is_verb(last):
        return True
    return subject[0] not in _PERSONS and (last in _INTRANSITIVE or last.endswith("ed"))
