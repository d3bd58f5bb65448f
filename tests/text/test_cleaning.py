import random
import re

import pytest

from dualcse_rs.text import cleaning
from dualcse_rs.text.cleaning import clean, visible_text

OWN = "The zip broke."


def styled(text, first_small):
    return "".join(chr(first_small + ord(c) - 97) if c.islower() else c for c in text)


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("awful😠", "awful"),
        ("cold😠soup🤮🤮.", "cold soup."),
        ("We ❤️ this cafe", "We love this cafe"),
        ("Parking 👎🏿", "Parking thumbs down"),
        ("😭😭😭", "loudly crying face"),
        ("👍🏽 ❤️", "thumbs up, heart"),
        ("\U0001fae0", "melting face"),
        ("⭐⭐", "2 stars"),
        (":-(", "frowning face"),
        ("@shop 😠", "angry face"),
        ("it isn&#x27;t&nbsp;R&amp;D, it&amp;#39;s Q&A;", "it isn't R&D, it's Q&A;"),
        ("it isn\u2019t \u201cnew\u201d", 'it isn\'t "new"'),
        ("<p class='a'>too <b>sm</b>all</p><p>sadly</p>", "too small sadly"),
        ('<a title="a > b">cold</a><style>p {}</style><!-- a > b -->&lt;br&gt;soup', "cold soup"),
        ("a **very** [old](https://example.com/a) [b]bed[/b]", "a very old bed"),
        ("Cold.\\n\\nWet.", "Cold. Wet."),
        *[(styled("cold soup", a), "cold soup") for a in (0x1D41A, 0x1D4EA, 0xFF41, 0x24D0)],
        ("\u1d04\u1d0f\u029f\u1d05 so\u200bu\xadp\u0336 cafe\u0301", "cold soup café"),
        ("<@U04AB> @shop.uk @help_2 my coat tore", "my coat tore"),
        ("RT @ann: my coat tore https://example.com/a_(b)?c=1", "my coat tore"),
        ("my coat tore (www.example.com) @shop", "my coat tore"),
        ("I ordered from @shop twice", "I ordered from shop twice"),
        ("Late again!!! #NeverAgain", "Late again! Never Again"),
    ],
)
def test_a_messy_text_reads_as_its_clean_form(typed, read):
    assert clean(typed) == read
    assert clean(typed, 1) == typed


@pytest.mark.parametrize(
    "text",
    [
        "if a <b and c> d then <call dropped> <3",
        "the <table> tag is ignored",
        "2½ cups of Acme™ in 10² days",
        "write to ann@example.com @5pm, or come @ noon",
        "2*3*4 is snake_case_name in C#, our #1 language, in C:\\new",
        "N/A",
        "5/5",
        "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645",
        "房间很小\uff0c但是干净。",
    ],
)
def test_what_only_looks_like_noise_stays(text):
    assert clean(text) == text


@pytest.mark.parametrize(
    "text", ["", ".", "\u200b", " - ", "???", "&nbsp;", "<p></p>", "https://example.com", "@ann"]
)
def test_nothing_to_read(text):
    assert clean(text) == ""


@pytest.mark.parametrize(
    "rest",
    [
        "\n> Is it good?\n>\n>> It is lovely.",
        "\r\n\r\nOn Tue, 4 Feb 2025 at 09:12, Help Desk <\r\na@example.com> wrote:\r\n> Lovely.",
        "\n\nOn 4 Feb 2025, Help Desk wrote:\nIt is lovely.",
        "\nAm 04.02.2025 um 09:12 schrieb Ann:\n> Sehr gut.",
        " On Tue, Feb 4, 2025, Help Desk wrote: > It is lovely.",
        "\n-----Original Message-----\nIt is lovely.",
        "\n________\nFrom: Help Desk\nSent: Tuesday\nTo: Ann\n\nIt is lovely.",
        "<div>On 4 Feb, Ann wrote:</div><blockquote>It is <b>lovely</b>.</blockquote>",
        "[quote=Ann]It is lovely.[/quote]",
        "\n-- \nwe love all our customers",
        "\n--\nAnn Ray\nwe love all our customers",
        "\n\nKind regards,\nAnn Ray\nwe love all our customers",
        "\nThanks,\nAnn Ray | Head of Joy\n+1 555 0100",
        "\nSent from my iPad",
        " Sent from my Android phone",
        "\n\nThis message is confidential.\nDelete it if it is not for you.",
    ],
)
def test_quotes_and_signatures_are_left_out(rest):
    assert clean(OWN + rest) == OWN


@pytest.mark.parametrize(
    ("rest", "own"),
    [
        ("\n> Anything else?\nThe hem is loose.", "The hem is loose."),
        ("\nRegards,\nAnn\nP.S. The hem is loose.", "The hem is loose."),
        ("\nThanks,\nAnn\nand the hem is loose", "the hem is loose"),
        ("\nOther faults:\n> loose hem\n> no button", "no button"),
        ("\n>3 weeks of waiting", "3 weeks"),
        ("\n--\nBut the colour is nice", "the colour is nice"),
        ("\nThank you\nHighly Recommended", "Highly Recommended"),
        ("\nOn 4 May, my tailor wrote:\nit is past mending", "past mending"),
    ],
)
def test_the_writers_own_lines_stay(rest, own):
    assert own in clean(OWN + rest)


def test_a_quote_is_read_when_there_is_nothing_else():
    assert clean("> It is\n> lovely.\n...") == "It is lovely. ..."


def test_visible_text_keeps_all_that_a_reader_sees():
    typed = f"@shop <i>{styled('torn', 0x1D41A)}</i>&amp;wet😠\n> see example.com/a"
    assert visible_text(typed) == "@shop torn&wet😠 > see example.com/a"


def test_the_short_cut_for_plain_text_changes_nothing(monkeypatch):
    rng = random.Random(0)
    pieces = [*"  .,!?'()-=:;/1", "ab", "Www.", "x.com", "mailto:", ". Sent from my iPad", "RT "]
    texts = ["a" + "".join(rng.choices(pieces, k=rng.randrange(8))) for _ in range(2000)]
    quick = [cleaning.cleaned(text).text for text in texts]
    monkeypatch.setattr(cleaning, "_UNUSUAL", re.compile(""))
    assert quick == [cleaning.cleaned(text).text for text in texts]
