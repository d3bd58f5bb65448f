"""Reads mail and WhatsApp chats, one row a message."""

import email
import email.policy
import email.utils
import re
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message
from functools import partial
from html.parser import HTMLParser
from itertools import chain, islice, pairwise
from typing import Any

from .document import MAX_MESSAGE_BYTES, MAX_TEXT_CHARACTERS
from .source import Row, Source

_HEADER = re.compile(rb"[!-9;-~]+:")
_MBOX = re.compile(rb"\s*From \S*.*\d:\d\d.*\n[!-9;-~]+:")
_ESCAPED_FROM = re.compile(rb">+From ")
_DAY = r"(?P<day>\d{1,4}[./-] ?\d\d?[./-] ?\d{1,4})\.?"
_CLOCK = r"(?P<time>\d\d?[:.]\d\d(?:[:.]\d\d)?)(?:\s?(?P<half>[AaPp])\.?\s?[Mm]\.?)?"
# As Android and iOS export a chat, and as it is copied from the desktop. Logs have seconds.
_STAMPS = [
    re.compile(f"[\u200e\u200f]?{stamp}")
    for stamp in (
        rf"{_DAY}(?:,\s{{0,2}}|\s)(?!\d+:\d+:){_CLOCK}\s[-–]\s",
        rf"\[{_DAY},?\s{_CLOCK}\]\s",
        rf"\[{_CLOCK}, {_DAY}\] ",
    )
]
_INVISIBLE = re.compile("[\u200e\u200f\u202a-\u202e\u2066-\u2069]")


def is_mail(start: bytes, *, may_be_single: bool) -> bool:
    """Tell whether a file starts as a mailbox does, or else as one message does."""
    if _MBOX.match(start):
        return True
    names = set(re.findall(rb"^([a-z-]+):", re.split(rb"\n\r?\n", start.lower())[0], re.MULTILINE))
    has_headers = b"received" in names or (b"from" in names and names & {b"date", b"subject"})
    return may_be_single and bool(_HEADER.match(start) and has_headers)


def read_mail(source: Source) -> Iterator[Row]:
    """Yield each message of an mbox or .eml file. Its place is the line where its body starts."""
    for line, envelope, content in _split_mail(source):
        head = re.split(rb"\n\r?\n", content, maxsplit=1)[0]
        body_line = line + head.count(b"\n") + 2
        place = f"{source.name}, line {body_line}"
        if not _HEADER.match(content):
            raise ValueError(
                f"{source.name}, line {line} does not start a mail message, with headers such as "
                "From and Date. Name the file's format with `input_format=`."
            )
        try:
            cells = _mail_cells(email.message_from_bytes(content), envelope, source.encoding)
        except RecursionError as error:
            raise ValueError(f"{place}: the message is nested too deeply. Remove it.") from error
        yield Row(cells, place)


def _split_mail(source: Source) -> Iterator[tuple[int, str, bytes]]:
    """Yield each message with the number of its first line, and the From line before it."""
    # The mailbox module needs a path, which a pipe or a member of an archive lacks.
    lines = chain(iter(partial(source.open().readline, MAX_MESSAGE_BYTES + 1), b""), [b""])
    content, start, envelope = bytearray(), 1, ""
    for number, (line, following) in enumerate(pairwise(lines), 1):
        if not content:
            line, start = line.removeprefix(b"\xef\xbb\xbf").lstrip(), number
        if line.startswith(b"From ") and (
            not content or (envelope and _MBOX.match(line[:200] + following[:200]))
        ):
            if content:
                yield start, envelope, bytes(content)
            content, envelope = bytearray(), line[:500].decode("latin-1")
            continue
        content += line[1:] if envelope and _ESCAPED_FROM.match(line) else line
        if len(content) > MAX_MESSAGE_BYTES:
            raise ValueError(
                f"{source.name}, line {start} starts a message past the limit of "
                f"{MAX_MESSAGE_BYTES >> 20} MiB. Remove its attachments."
            )
    if content:
        yield start, envelope, bytes(content)


def _mail_cells(message: Message, envelope: str, encoding: str | None) -> dict[str, Any]:
    raw = {name.lower(): value[:10_000] for name, value in reversed(list(message.raw_items()))}

    def decoded(value: str) -> str:
        return " ".join(email.policy.default.header_fetch_parse("subject", value).split())

    date = None
    for stamp in (raw.get("date", ""), " ".join(envelope.split()[2:])):
        with suppress(ValueError, OverflowError, IndexError):
            date = date or email.utils.parsedate_to_datetime(stamp)
    name, address = email.utils.parseaddr(" ".join(raw.get("from", "").split()))
    recipients = email.utils.getaddresses([" ".join(raw.get("to", "").split())])
    subject = decoded(raw.get("subject", ""))
    return {
        "text": _body(message, encoding).strip() or subject,
        "sender": decoded(address or raw.get("from", "")),
        "sender_name": decoded(name),
        "to": [decoded(to) for _, to in recipients if to] or None,
        "date": date,
        "subject": subject,
    }


def _body(part: Message, encoding: str | None) -> str:
    """Return what was written in a message, from its plain form if it has one, without files."""
    if part.get_content_disposition() == "attachment":
        return ""
    payload: Any = part.get_payload() if part.is_multipart() else part.get_payload(decode=True)
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        if part.get_content_subtype() != "alternative":
            return "\n\n".join(filter(None, (_body(inner, encoding).strip() for inner in payload)))
        forms = sorted(payload, key=lambda form: form.get_content_type() != "text/plain")
        return next((text for form in forms if (text := _body(form, encoding).strip())), "")
    if part.get_content_type() not in ("text/plain", "text/html"):
        return ""
    try:
        text = str(payload, part.get_content_charset() or encoding or "utf-8", "replace")
    except (LookupError, ValueError):  # The sender named a character set that does not exist.
        text = str(payload, "utf-8", "replace")
    if part.get_content_subtype() == "html":
        return _HtmlText().read(text)
    if str(part.get_param("format", "")).lower() == "flowed":
        joint = "" if str(part.get_param("delsp", "")).lower() == "yes" else " "
        return re.sub(r"(?<!^--) \r?\n(?=[^>\r\n])", joint, text, flags=re.MULTILINE)
    return text


class _HtmlText(HTMLParser):
    """The words that an HTML message shows, with > before quoted lines as in plain mail."""

    def read(self, html: str) -> str:
        self._lines: list[tuple[bool, list[str]]] = [(False, [])]
        self._open = dict.fromkeys(["style", "script", "title", "blockquote"], 0)
        self.feed(html.replace("<![", "<!"))  # Outlook's conditions stop older Pythons' parser.
        self.close()
        lines = ((is_quoted, " ".join("".join(parts).split())) for is_quoted, parts in self._lines)
        return "\n".join("> " * is_quoted + line for is_quoted, line in lines if line)

    def handle_starttag(self, tag: str, attrs: object, step: int = 1) -> None:
        if tag in self._open:
            self._open[tag] = max(0, self._open[tag] + step)
        if re.fullmatch("br|p|div|li|t[dhr]|h[r1-6]|blockquote", tag):
            self._lines.append((self._open["blockquote"] > 0, []))

    def handle_endtag(self, tag: str) -> None:
        self.handle_starttag(tag, (), -1)

    def handle_data(self, data: str) -> None:
        if not (self._open["style"] or self._open["script"] or self._open["title"]):
            self._lines[-1][1].append(data)


def is_chat(source: Source) -> bool:
    """Tell whether a file starts as a WhatsApp chat does."""
    lines = list(islice(filter(str.strip, source.pieces(4096)), 20))
    stamps = list(map(_stamp, lines))
    messages = sum(": " in stamp.string[stamp.end() :] for stamp in stamps if stamp)
    # Below a title, more is needed, since any text may quote a message.
    return messages > 0 if any(stamps[:1]) else any(stamps[:4]) and 2 * messages > len(lines)


def read_chat(source: Source) -> Iterator[Row]:
    """Yield each message of a WhatsApp chat. A notice, such as who joined, has no text."""
    if not is_chat(source):
        raise ValueError(
            f"{source.name}, line 1 does not start a WhatsApp message, with its date and sender. "
            "Name the file's format with `input_format=`."
        )
    stamp, start, lines, size = None, 0, [""], 0
    for number, line in enumerate(source.lines(), 1):
        if following := _stamp(line):
            if stamp:
                yield Row(_chat_cells(stamp, "".join(lines)), f"{source.name}, line {start}")
            stamp, start, lines, size = following, number, [line[following.end() :]], 0
        elif stamp is None and line.strip():
            yield Row({"text": None}, f"{source.name}, line {number}")
        elif size <= 2 * MAX_TEXT_CHARACTERS:  # A longer text is refused anyway.
            lines.append(line)
            size += len(line)
    if stamp:
        yield Row(_chat_cells(stamp, "".join(lines)), f"{source.name}, line {start}")


def _stamp(line: str) -> re.Match[str] | None:
    return next(filter(None, (stamp.match(line) for stamp in _STAMPS)), None)


def _chat_cells(stamp: re.Match[str], content: str) -> dict[str, Any]:
    sender, text = (re.split(r":(?:[ \xa0]|(?=[\r\n]))", content, maxsplit=1) + [""])[:2]  # noqa: RUF005
    # iOS puts a notice under the chat's name, behind a mark that attachments have twice.
    if "\n" in sender or (text.startswith("\u200e") and not stamp[0].startswith("\u200e")):
        text = ""
    day = stamp["day"].replace(" ", "")
    if re.match(r"\d{4}", day):
        day = re.sub("[./]", "-", day)
    else:
        day = re.sub(r"(?<=[./-])(\d\d)$", r"20\1", day)
    half = f" {stamp['half'].upper()}M" if stamp["half"] else ""
    return {
        "text": text.lstrip("\u200e"),
        "sender": " ".join(_INVISIBLE.sub("", sender).lstrip("~").split()),
        "date": f"{day} {stamp['time'].replace('.', ':')}{half}",
    }
