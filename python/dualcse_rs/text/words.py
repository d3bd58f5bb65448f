"""The classes of characters and of words, mostly English, that cleaning and splitting go by."""

import re


def listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Ranges, since Python's own tables differ from version to version.
EMOJI = (
    r"\u231a\u231b\u23e9-\u23fa\u2600-\u2775\u2794-\u27bf\u2b05-\u2b07\u2b1b\u2b1c\u2b50\u2b55"
    r"\u2194-\u2199\u21a9\u21aa\u2328\u23cf\u25b6\u25c0\u25fb-\u25fe\u2934\u2935\u3030\u303d"
    r"\u3297\u3299\U0001f000-\U0001f0ff\U0001f18e-\U0001f6ff\U0001f7e0-\U0001faff"
)
CHINESE_OR_JAPANESE = r"\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Thai, Lao, Burmese and Khmer put spaces between clauses, and none between words.
THAI_OR_KIN = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
# Chinese and Japanese, Devanagari, Arabic, Urdu, Armenian, Ethiopic, Burmese, Khmer and Tibetan.
OTHER_STOPS = "\u3002\uff01\uff1f\u0964\u0965\u061f\u06d4\u0589\u1362\u1367\u104b\u17d4\u0f0d"
LETTER = re.compile(rf"[^\W_]|[{CHINESE_OR_JAPANESE}]")


def _with_and_without_apostrophe(words: str) -> frozenset[str]:
    return listed(words) | listed(words.replace("'", ""))


DENIED_VERBS = _with_and_without_apostrophe(
    "ain't aren't can't cannot couldn't didn't doesn't don't hadn't hasn't haven't isn't "
    "shouldn't wasn't weren't won't wouldn't"
)
NEGATIONS = DENIED_VERBS | listed("barely doubt hardly neither never no nobody nor not without")
# So that English rules do not cut the sense out of other languages. None is an English word.
OTHER_NEGATIONS = listed(
    "nicht nichts kein keine keinen keiner nie ohne niet geen nooit zonder inte ikke aldrig ei "
    "ne pas jamais aucun aucune rien sans nunca nada nadie ningún ninguna tampoco não nem nenhum "
    "non senza nessun nessuna nu nigdy bez není nebyl nebylo nije tidak bukan tanpa kurang "
    "không chưa не нет ни без ні δεν όχι χωρίς لا لم لن ليس ليست غير לא אין בלי नहीं"
)
# Their "that" and "whether": what follows may be doubted or denied by what came before.
OTHER_LINKS = listed(
    "dass daß ob dat att että que qu'il qu'elle qu'on che că hogy że żeby czy že bahwa "
    "что чтобы що че ότι أن أنه أنها که कि"
)
AUXILIARIES = DENIED_VERBS | listed(
    "am are can could did do does had has have is may might must should was were will would"
)
VERBS = AUXILIARIES | listed(
    "ate became began bought broke brought came comes cost costs feel feels fell felt fit fits "
    "forgot found gave get gets goes got keep keeps kept knew left looks lost love loves made "
    "makes need needs paid ran runs said sat saw says seem seems sent smells spent stays takes "
    "tastes told took went woke wore works"
)
PREPOSITIONS = listed(
    "about across against among at behind between by during for from in inside into like near of "
    "on onto per than to toward towards under upon via with within without"
)
DETERMINERS = listed("a an her his my our the their these this those your")
SUBJECTS = listed("he i she they we") | (
    _with_and_without_apostrophe("he's i'm i've it's she's that's there's they're they've we've")
    | listed("i'd i'll it'll they'd they'll we'd we'll we're you'll you're you've")
)
CONJUNCTIONS = listed("also although and but however plus so then though unfortunately yet")
# A sentence often starts with one of these, and a name seldom does.
OPENERS = (
    SUBJECTS
    | DETERMINERS
    | listed("everyone everything it nobody nothing overall please thank thanks there you")
)
# What follows one of these may be doubted or denied by it: "I don't think", "I can't say".
REPORTING = listed(
    "assume assumed believe believed claim claimed claims doubt expect hope hoped "
    "hoping imagine mean means pretend promised said say saying says suppose sure think thinking "
    "tell thinks thought told wish wonder"
)
DEPENDENT = listed("after although as because before if once since unless until when while")
# A clause does not end with one of these.
UNFINISHED = (
    REPORTING
    | listed(
        "a although an and as at barely because been between but by during every from hardly he "
        "how i i'd i'll i'm i've if into it's its my neither never nor not of onto or our "
        "she than the their they they're unless until very we we're what when where whether "
        "which while who whose why with without your"
    )
    | (AUXILIARIES - listed("am can do may"))
)
# And a clause may, but seldom does.
SELDOM_LAST = (
    PREPOSITIONS
    | AUXILIARIES
    | listed("after all any be before both even just no once quite really since so some such that")
)
# Nor does it start with one of these.
CONTINUING = (AUXILIARIES - DENIED_VERBS - listed("do will would")) | listed(
    "and as at because been by for from in into nor of on or than that to which who with"
)

_TAKES_CLAUSE = (
    REPORTING | NEGATIONS | listed("although and because but if or unless until when where whether")
)
# To `re`, the vowel signs of India's scripts are not letters.
WORD = re.compile(r"[^\W_][\w'\u0900-\u0963\u0966-\u0dff]*")


def is_verb(word: str) -> bool:
    return word in VERBS or (len(word) > 4 and word.endswith("ed"))


def starts_clause(words: list[str]) -> bool:
    """Tell whether lower-case words start with a subject and its verb."""
    if len(words) < 2 or words[0] not in OPENERS:
        return False
    if words[0] in SUBJECTS or is_verb(words[1]):
        return True
    if words[0] not in DETERMINERS:
        return words[0] == "it" and words[1].endswith(("s", "ly"))
    for following in words[1:5]:
        if following in OPENERS or following in ("that", "which", "who", "and", "to"):
            return False
        if is_verb(following):
            return True
    return False


def goes_on(last: str, following: list[str]) -> bool:
    """Tell whether a sentence must go on after a word. "Well taken care of / we were" need not."""
    if following and following[0] in OTHER_LINKS:
        return True
    return last in UNFINISHED and (last in _TAKES_CLAUSE or not starts_clause(following))
