"""Tells whether texts are English, and whether a model reads nothing else."""

import re

from .splitting import CountTokens
from .words import (
    CHINESE_OR_JAPANESE,
    CONJUNCTIONS,
    CONTINUING,
    OPENERS,
    PREPOSITIONS,
    UNFINISHED,
    VERBS,
    listed,
)

_ENGLISH = (OPENERS | UNFINISHED | CONTINUING | PREPOSITIONS | CONJUNCTIONS | VERBS) - listed(
    "a am an as do he i in is on so to was"  # Other languages have these too.
) | listed("all app bad best good great just me more much nice now only out some too up")
# Frequent words of other languages in Latin letters, less those that English also has.
_FOREIGN = listed(
    # German and Dutch
    "aber auch auf das dem der ein eine einen es für ich ist kein keine mit nicht noch nur sehr "
    "sich sie sind und waren wir zu een erg geen goed heel het ik maar niet ook voor zeer zijn "
    # French
    "aux avec avons bien c'est ce cette dans des du elle est et été était j'ai je le les mais "
    "nous pas qui sont sur très trop un une vous "
    # Spanish, Portuguese and Italian
    "bueno buena como de del el estaba está fue gracias la las lo los más muy para pero por que "
    "se una bom com da em foi muito não uma anche che della di gli il molto non sono è "
    # Indonesian and Malay, Tagalog, Vietnamese, Swahili, and Hindi in Latin letters
    "ada agak bagus banget bersih bisa dan dari dengan ini itu juga kamar kotor kurang "
    "enak kamarnya lumayan mantap nyaman pelayanan ramah "
    "lagi nya saja sangat saya sudah tapi tdk tidak untuk yang yg ako ang hindi mga naman ng "
    "siya và của không là rất tôi kwa sana katika lakini aur bahut hai nahi nahin "
    # Nordic, Slavic, Turkish, Romanian and Hungarian
    "att av det ett ikke inte jag jeg och og på är ei ja oli bardzo jest nie się jsem velmi "
    "ama bir bu çok değil için ve este foarte și az egy és nagyon nem"
)
_WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")
_OTHER_SCRIPT = re.compile(rf"[\u0370-\u1cff\uac00-\ud7a3{CHINESE_OR_JAPANESE}]")
_LATIN = re.compile(r"[a-z]")
_ACCENTED = re.compile(r"[\xdf-\xf6\xf8-\u024f\u1e00-\u1eff]")

_MOST_WORDS = 30

_ENGLISH_PROBE = "we would have liked another room because the water was always cold"
_PROBES = (
    "wir haben nicht immer wieder etwas anderes gemacht weil heute niemand zeit hatte",
    "nosotros siempre tenemos mucho trabajo porque ahora nadie quiere hacer nada",
    "nous avons toujours beaucoup aimé cette chambre parce que tout était propre",
    "kami tidak pernah mendapat kamar yang bersih karena mereka sangat sibuk",
)


def reads_only_english(count_tokens: CountTokens) -> bool:
    """Tell a vocabulary that has common English words whole, and those of others in pieces."""
    english, *others = _tokens_per_word([_ENGLISH_PROBE, *_PROBES], count_tokens)
    return english < 1.2 and min(others) > 1.7


def is_foreign(text: str, count_tokens: CountTokens | None = None) -> bool | None:
    """Tell whether a cleaned text is in another language. None means too few words to say."""
    text = text.lower()
    other_letters = len(_OTHER_SCRIPT.findall(text))
    if other_letters >= 2 and 2 * other_letters > len(_LATIN.findall(text)):
        return True
    words = _WORD.findall(text)
    english = sum(word in _ENGLISH for word in words)
    listed_words = sum(word in _FOREIGN for word in words)
    foreign = sum(word in _FOREIGN or bool(_ACCENTED.search(word)) for word in words)
    if english and english >= foreign:
        return False
    if listed_words >= 2 or (foreign >= 2 and len(words) > 3):
        return True
    if not count_tokens or len(words) < (2 if listed_words else 4 if foreign else 6):
        return None
    # Jargon has few common words too, but some that an English vocabulary holds whole.
    pieces = _tokens_per_word([word for word in words[:_MOST_WORDS] if len(word) > 3], count_tokens)
    return bool(pieces) and pieces.count(1) <= len(pieces) // (3 if foreign else 8)


def _tokens_per_word(texts: list[str], count_tokens: CountTokens) -> list[float]:
    special, *counts = count_tokens(["", *texts])
    return [(n - special) / len(text.split()) for text, n in zip(texts, counts, strict=True)]
