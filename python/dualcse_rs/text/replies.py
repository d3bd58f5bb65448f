"""Finds the parts of a message that its writer did not write there: quotes and signatures.

Losing a writer's words is worse than keeping a signature, so a doubtful line stays.
"""

import re
from collections.abc import Iterator

from .draft import BREAK, QUOTE, UNQUOTE, Draft, Edit
from .words import EMOJI, NEGATIONS, OPENERS, VERBS, listed

_LINE = re.compile(rf"[^\n{BREAK}{QUOTE}{UNQUOTE}]+|[{QUOTE}{UNQUOTE}]")
# Not ">5 days", ">= 3" or ">:(".
QUOTE_MARK = re.compile(r"(?m)^[ \t]{0,3}>(?![=:<_.]|[$€£]?\d| [$€£]?\d+ ?[a-z%])[> ]*")
_WROTE = (
    r"(?<!\bI )(?<!\b[Ww]e )(?:wrote|writes|schrieb|a écrit|escribió|ha scritto|escreveu|schreef"
    r"|skrev|napisała?|menulis|писал|写道)"
)
_ATTRIBUTION = re.compile(rf"(?=.*[\d@]).*{_WROTE}.{{0,80}}[:\uff1a]$")
_DATED = re.compile(r"(?:On|Am|Le|El|Il|Em|Op|Den|Pada|在) ?(?:[\w.,]+ ){0,3}\d")
# "On 3 March my doctor wrote:" is the writer's own line.
_STORY = re.compile(
    r"(?<!van)(?<!von) (?:he|her|his|my|our|she|the|they"
    r"|das|der|die|mir|uns|m'a|nous|me|nos|mi|ci|mij|ons) "
)
_INTRODUCTION = re.compile(rf"{_WROTE}|@|\d\d:\d\d")
_LIST_HEADING = re.compile(r"(?i)(?!.*\b(?:said|says?|you|your|told|quot\w+|\w*mail|reply)\b).*:$")
_EARLIER_MAIL = re.compile(
    r"(?i)[-_ ]*(?:(?:original|forwarded) message|begin forwarded message|ursprüngliche nachricht"
    r"|message d'origine|mensaje original|(?:please )?(?:type your )?reply above this line)[-_: ]*$"
)
_FROM = re.compile(r"(?:From|Von|De|Da|Van) ?: ")
_HEADER = re.compile(r"(?:Sent|Subject|Gesendet|Betreff|Envoyé|Objet|Enviado(?: el)?|Asunto) ?: ")

_SENT_FROM = (
    r"(?:Sent (?:from|via|with|using) (?:my |the )?(?:[A-Z][\w-]+ ){0,3}"
    r"(?:iP(?:hone|ad)|(?:smart|mobile |cell ?)?[Pp]hone|[Mm]obile(?: device)?|Android|Samsung"
    r"|Galaxy|BlackBerry|Outlook|G?[Mm]ail|device|tablet)(?: (?:for|on|[A-Z0-9]\w*)){0,4}"
    r"|Get Outlook for (?:iOS|Android))(?:[.,] (?:[Pp]lease )?(?:[Ee]xcuse|[Ff]orgive) .{1,40})?\.?"
)
_DEVICE = re.compile(rf"{_SENT_FROM}$")
_DISCLAIMER = re.compile(
    r"(?i)(?:confidentiality notice|disclaimer: this (?:e-?mail|message)"
    r"|(?:this|the (?:information|contents?) (?:contained )?(?:in|of) this) "
    r"(?:e-?mail|message|communication)\b.{0,80}\b"
    r"(?:confidential|privileged|intended (?:only|solely))"
    r"|please consider the environment before)"
)
_FORMAL = (
    r"(?:(?:with )?(?:best|kind|kindest|warm|warmest|many) )?regards|(?:best|warm) wishes"
    r"|(?:yours )?(?:sincerely|faithfully)(?: yours)?|yours truly|respectfully|all the best"
    r"|thanks (?:and|&) (?:\w+ )?regards|mit freundlichen grüßen|cordialement|atentamente|saludos"
)
_INFORMAL = r"(?:many )?thanks(?: again| in advance)?|thank you|thank(?:s| you) \w+ much(?=,)"
_SIGN_OFF = re.compile(rf"(?i)(?:({_FORMAL})|{_INFORMAL}|cheers|best(?=,)|warmly)[,.!]?$")
_SIGNED = re.compile(rf"(?i:{_FORMAL}|{_INFORMAL}|cheers), (?=[A-Z])")
_AFTER_NAME = re.compile(r"[|,(]| - ")
_NOT_NAMES = (OPENERS | NEGATIONS | VERBS) - {"will", "may"} | listed(
    "amazing awful bad best cons excellent good great highly poor pros recommended service stars "
    "terrible very worst"
)
_COURTESY = re.compile(r"(?i)thank|have a |best\b|kind |regards|cheers|sent from|.*(?:@|www\.|\|)")
_POSTSCRIPT = re.compile(r"(?i)(?:p\.? ?p?\.? ?s|btw|edit|update|also|oh,? and|by the way)\b")
_SIGNATURE_LINES = 12
# Nothing but a quoted line or a disclaimer is told by more than its start.
_HEAD = 250

# Exports that hold each message on one line.
_FLATTENED = re.compile(
    rf"(?<=[.!?{EMOJI}]) (?:On (?:[\w.,]+ ){{0,3}}\d[^\n]{{0,120}}?{_WROTE}:(?= \S)"
    rf"|-{{2,8}} ?Original Message ?--)[^\n]*|(?<=[.!?{EMOJI}]) +?{_SENT_FROM}\s*\Z"
)
_MAY_BE_FLATTENED = re.compile(r"wrote: |Original Message|Sent |Get Outlook")
_SEVERAL_LINES = re.compile(rf"[\n{BREAK}{QUOTE}]")


def drop_others_words(draft: Draft) -> None:
    if _SEVERAL_LINES.search(draft.text):
        draft.edit(_removals(draft.text))
    if _MAY_BE_FLATTENED.search(draft.text):
        draft.replace(_FLATTENED, _unless_story)


def _unless_story(found: re.Match[str]) -> str:
    return (
        found[0]
        if found[0].startswith(" On") and _STORY.search(found[0].partition("wrote")[0])
        else ""
    )


def _removals(text: str) -> Iterator[Edit]:
    found = [line for line in _LINE.finditer(text) if line[0].strip(" \t")]
    lines = [line[0].strip(" \t")[:_HEAD] for line in found]
    quoted = _quoted(lines)
    own = [n for n in range(_end_of_reply(lines, quoted)) if not quoted[n]]
    # "-- " is the standard's mark of a signature. Without its space, it may be just a rule.
    is_marked = [
        found[n][0] == "-- " or text.endswith(("\n\n", BREAK), 0, found[n].start()) for n in own
    ]
    kept = {own[n] for n in _unsigned([lines[n] for n in own], is_marked)}
    return ((*line.span(), BREAK) for n, line in enumerate(found) if n not in kept)


def _quoted(lines: list[str]) -> list[bool]:
    """Mark the quoted lines, and those that introduce them."""
    quoted: list[bool] = []
    depth = 0
    is_list = False
    for n, line in enumerate(lines):
        depth = max(0, depth + (line == QUOTE) - (line == UNQUOTE))
        follows_quote = n > 0 and quoted[-1]
        is_marked = bool(QUOTE_MARK.match(line)) or (follows_quote and line[0] == ">")
        if (is_marked or line == QUOTE) and n and not follows_quote and not is_list:
            before = lines[n - 1]
            if before.endswith((":", "\uff1a")) and _INTRODUCTION.search(before):
                is_wrapped = n > 1 and not _DATED.match(before) and _DATED.match(lines[n - 2])
                quoted[-1] = bool(is_wrapped or _DATED.match(before)) or ". " not in before
                if is_wrapped and lines[n - 2][-1] not in ".!?":
                    quoted[-2] = True
            else:  # After "Problems:", the marks are bullets.
                is_list = bool(_LIST_HEADING.match(before))
        is_list = is_list and is_marked
        quoted.append(depth > 0 or line == UNQUOTE or (is_marked and not is_list))
    return quoted


def _end_of_reply(lines: list[str], quoted: list[bool]) -> int:
    """Find the line from which an earlier mail follows with no marks."""
    for n, line in enumerate(lines):
        if not n or quoted[n]:
            continue
        if _EARLIER_MAIL.match(line):
            return n
        if _FROM.match(line) and any(map(_HEADER.match, lines[n + 1 : n + 5])):
            if not _EARLIER_MAIL.match(lines[0]) and not _HEADER.match(lines[0]):
                return n
        elif _DATED.match(line):
            is_wrapped = line[-1] not in ".!?:" and n + 1 < len(lines)
            whole = f"{line} {lines[n + 1]}" if is_wrapped else line
            if _ATTRIBUTION.match(whole) and not _STORY.search(whole):
                return n
    return len(lines)


def _unsigned(lines: list[str], is_marked: list[bool]) -> Iterator[int]:
    """Yield the numbers of the lines that are not part of a signature."""
    is_signature = is_certain = False
    has_one_rule = lines.count("--") == 1
    for n, line in enumerate(lines):
        following = lines[n + 1] if n + 1 < len(lines) else ""
        if n and _DISCLAIMER.match(line) and (is_signature or len(lines) - n <= _SIGNATURE_LINES):
            return
        if _POSTSCRIPT.match(line):
            is_signature = is_certain = False
        elif n and line == "--" and has_one_rule:
            if is_marked[n] or _is_name(following) or _COURTESY.match(following):
                is_signature = is_certain = True
        elif n and len(lines) - n <= 2 * _SIGNATURE_LINES:
            if sign_off := _SIGN_OFF.match(line):
                is_formal = bool(sign_off[1])
                if _is_name(following) or (is_formal and len(following.split()) <= 2):
                    is_signature, is_certain = True, is_certain or is_formal
            elif (signed := _SIGNED.match(line)) and _is_name(line[signed.end() :]):
                is_signature = True
        if not _DEVICE.match(line) and (not is_signature or (not is_certain and _is_prose(line))):
            yield n


def _is_prose(line: str) -> bool:
    return sum(word.islower() for word in line.split()) >= 3 and not _COURTESY.match(line)


def _is_name(line: str) -> bool:
    words = _AFTER_NAME.split(line)[0].strip("-. ").split()
    is_capitalised = all(word[0].isupper() or word in ("de", "van", "von") for word in words)
    is_plain = not line.endswith(("!", "?", ":")) and _NOT_NAMES.isdisjoint(map(str.lower, words))
    return 1 <= len(words) <= 4 and is_capitalised and is_plain
