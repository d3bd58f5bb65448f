"""Small model-written files in the shapes that other programs export, and a way to read them."""

import io
import json
import zipfile

from dualcse_rs.files.document_file import ReadOptions, open_documents

TEXTS = ["Our room smelled of smoke.", "The pool was warm all week.", "Check-in took an hour."]


def opened(path, content=None, **options):
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with open_documents(path, ReadOptions(**options)) as file:
        return file


def texts(file):
    return [document.text for document in file]


def column(file, name):
    return [document.metadata.get(name) for document in file]


def as_csv(rows, separator=","):
    quoted = (['"' + str(cell).replace('"', '""') + '"' for cell in row] for row in rows)
    return "".join(separator.join(row) + "\r\n" for row in quoted)


def as_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def as_xlsx(rows, edit=lambda xml: xml):
    import openpyxl

    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    members["xl/worksheets/sheet1.xml"] = edit(members["xl/worksheets/sheet1.xml"])
    return as_zip(members)


def as_ods(rows, extra=""):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p>'
        return f'<table:table-cell office:value-type="float" office:value="{value}">'

    body = "".join(
        "<table:table-row>"
        + "".join(f"{cell(value)}</table:table-cell>" for value in row)
        + '<table:table-cell table:number-columns-repeated="16000"/></table:table-row>'
        for row in rows
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    return as_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="One">{body}{extra}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        }
    )


QUALTRICS = [
    ["StartDate", "Status", "ResponseId", "Q1", "Q2"],
    [
        "Start Date",
        "Response Type",
        "Response ID",
        "Score your stay",
        "Describe your\nstay with us.",
    ],
    [
        json.dumps({"ImportId": name})
        for name in ("startDate", "status", "_recordId", "QID1", "QID2")
    ],
    *([f"2025-05-0{n} 08:00:00", "IP Address", f"R_{n}", n, t] for n, t in enumerate(TEXTS, 1)),
]
MONKEY = [
    ["Respondent ID", "Score your stay", "What did you use?", "", "How was your stay?"],
    ["", "Response", "Pool", "Gym", "Open-Ended Response"],
    [901, 1, "Pool", "", TEXTS[0]],
    [902, 2, "Pool", "Gym", TEXTS[1]],
    [903, 3, "", "Gym", TEXTS[2]],
]
JIRA = [
    ["Summary", "Issue key", "Created", "Labels", "Labels", "Description", "Comment", "Comment"],
    ["Smoke in a room", "H-1", "7/Feb/25 9:05 AM", "", "air", TEXTS[0], "We aired it out.", "Done"],
    [
        "Praise for the pool",
        "H-2",
        "19/Mar/25 1:40 PM",
        "spa",
        "fun",
        TEXTS[1],
        "Good to know.",
        "",
    ],
]
FORM = [
    ["When", "How often do you stay?", "More to say?"],
    *(
        [f"2025-05-0{n + 1}", ("About once a year", "More than once a month")[n % 2], answer]
        for n, answer in enumerate([TEXTS[0], "no", "Nope", "No", "Fine", "no", "All ok", "-"])
    ),
]
CHAT = (
    f"25/05/2025, 08:00 - Ana Lee: {TEXTS[0]}\n"
    f"25/05/2025, 08:01 - Desk: {TEXTS[1]}\n"
    f"26/05/2025, 21:30 - Ana Lee: {TEXTS[2]}\n"
)
MAILBOX = "".join(
    f"From ana@example.org Mon May  5 08:00:0{n} 2025\nFrom: ana@example.org\n\n{text}\n\n"
    for n, text in enumerate(TEXTS)
)
