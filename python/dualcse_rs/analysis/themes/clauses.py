"""Cuts the plain statements out of an English passage.

"Sadly the wifi was really slow, so we left" holds "The wifi was slow". There is no parser here:
a statement is a stretch between two breaks that has a subject and a verb, and ends whole.
"""

import re
from collections.abc import Iterator

MOST_WORDS = 14


def _any(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_PRONOUN = _any("i we it they there he she you people someone nobody everyone everything nothing")
_DETERMINER = _any("the my our their his her this these a an some all")
_HELPING = _any(
    "am is are was were has have had do does did can cannot could will would should must won't "
    "can't (?:is|are|was|were|has|have|had|do|does|did|could|would|should)n't"
)
_COMMON_VERB = _any(
    "[a-z]{2,}[^e\\W]ed keeps? kept takes took makes made gives gave came comes went goes got gets "
    "feels felt looks seems runs ran works fits tastes smells needs helps causes sent said told "
    "broke lost left stole crashes freezes says shows lacks allows prevents protects"
)
_PREPOSITION = _any(
    "about after against at before by during for from in into of on over since through to until "
    "with within without"
)
_JOINING = _any(
    "but because although though so while whilst which who whom whose where whereas when whenever "
    "however if unless whether since until as than why how what then plus yet except cause"
)
_FILLER = _any(
    "really very extremely absolutely totally just also quite pretty super so definitely actually "
    "literally simply truly incredibly honestly basically completely even still now fairly rather "
    "exceptionally somewhat certainly recently already"
)
_OPENER = _any(
    "and or so well oh yes ok okay hi hello please overall unfortunately sadly luckily anyway "
    "today yesterday finally first once now also plus"
)
_NOT_A_NOUN = (
    f"(?:{_PRONOUN}|{_DETERMINER}|{_HELPING}|{_PREPOSITION}|{_JOINING}|"
    f"{_any('and or not no that me us them him never only always get got be been being one')})"
)
_NOUN = rf"(?!{_NOT_A_NOUN} )[\w'-]+ "

_FILLERS = re.compile(rf"(?<!not )(?<!n't )\b(?:{_FILLER}|a (?:little )?bit(?! of)) (?=\w)", re.I)
_BREAK = re.compile(
    rf"([,;:.!?()\[\]…—–]+| -+ |\b{_JOINING}\b(?!['-])|"
    rf"\b(?:and|or|that|after|before)(?= (?:{_PRONOUN}\b|{_DETERMINER} (?:\w+ ){{1,2}}{_HELPING} )))",
    re.I,
)
# After these nothing is claimed, and before those a thought is not yet whole.
_SUPPOSING = {"if", "unless", "whether", "than", "what", "how", "which", "who", "whom", "whose"}
_UNFINISHED = {"if", "whether", "than", "what", "how", "why", "where", "as", "that"}
_LEAD = re.compile(rf"^(?:{_OPENER} |i (?:think|believe|guess|mean) )+", re.I)
_STATEMENT = re.compile(
    rf"(?:{_PRONOUN}(?:'\w+)? (?!{_PREPOSITION} |{_DETERMINER} |and )\w|"
    rf"(?:{_DETERMINER} (?:{_NOUN}){{1,3}}|this |(?:{_NOUN}){{1,3}}(?={_HELPING} ))"
    rf"(?:(?:of|in|on|for) (?:the |my )?(?:{_NOUN}){{1,2}})?"
    rf"(?:always |never |often )?(?:{_HELPING} \w|{_COMMON_VERB}\b))",
    re.I,
)
_DANGLING = re.compile(
    rf"\b(?:{_DETERMINER}|{_HELPING}|{_PREPOSITION}|{_FILLER}|"
    + _any(
        "and or not no i we they he she be been being too more most such your its that like get "
        "got make made want wanted need know think thought say said told feel felt find found "
        "see saw seems? tried try going went became only never always sure [a-z]+'(?:s|m|ve|ll|re|d)"
    )
    + ")$",
    re.I,
)
_TAIL = re.compile(rf" (?=(?:(?!of |to ){_PREPOSITION}|and|or|that) )", re.I)
_WORDS_ALONE = re.compile(r"[^\W\d_]+(?:(?:[ '-])[^\W\d_]+)*")
_QUESTIONS = [
    (re.compile(pattern, re.I), statement)
    for pattern, statement in (
        (r"^(how|where) (?:do|can|should|would) i (?:go about )?", r"I want to know \1 to "),
        (r"^(?:can|could|may) i (?:please )?", "I want to "),
        (r"^why (is|are|was|were|has|have)(n't)? ((?:my|the) \w+) ", r"\3 \1\2 "),
        (r"^why (am|was|have) i ", r"I \1 "),
        (r"^(?:why )?(is|are|was) there ", r"I want to know if there \1 "),
        (r"^(what|which) ((?:\w+ ){1,2})(?:do|can) (you|i) ", r"I want to know \1 \2\3 "),
        (r"^what (is|are) (the [\w ]+)", r"I want to know \2"),
    )
]
_WANTING = re.compile(r"I want to know \w+")


def statements_in(passage: str) -> Iterator[str]:
    """Yield a passage's statements, each also without the phrases at its end."""
    text = " ".join(passage.replace("\u2019", "'").split())
    for pattern, statement in _QUESTIONS:
        text, count = pattern.subn(statement, text)
        if count:
            text = text.replace("?", ".", 1)
            break
    # The words that make a question a statement are no break.
    asking = match[0] if (match := _WANTING.match(text)) else ""
    pieces = ["", *_BREAK.split(_FILLERS.sub("", text.removeprefix(asking))), ""]
    pieces[1] = asking.capitalize() + pieces[1]
    for before, piece, after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        clause = _LEAD.sub("", piece.strip())
        if before.lower() in _SUPPOSING or "?" in after or not _STATEMENT.match(clause):
            continue
        ends = [tail.start() for tail in _TAIL.finditer(clause)]
        for end in ends if after.lower() in _UNFINISHED else [*ends, len(clause)]:
            part = clause[:end]
            is_whole = _STATEMENT.match(part) and not _DANGLING.search(part)
            if is_whole and 2 <= part.count(" ") < MOST_WORDS and _WORDS_ALONE.fullmatch(part):
                yield as_sentence(part)


def as_sentence(words: str) -> str:
    """Return some words with a capital first, no shouting, and no mark at the end."""
    calm = re.sub(r"\b[A-Z']{4,}\b", lambda word: word[0].lower(), words.strip(" .!…。"))
    calm = re.sub(r"\bi\b(?![.-])", "I", calm.lower() if words.isupper() else calm)
    return calm[:1].upper() + calm[1:]
