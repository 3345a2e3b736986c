"""LaTeX output: the tables with booktabs, as a document that any LaTeX engine compiles."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, batched, groupby, product

from latentbench.report.document import Cell, Document, Header, Table
from latentbench.report.formatting import make_slugs, wrap_name
from latentbench.utils.formatting import strip_control_characters

_PREAMBLE = r"""% To use a table in a paper, copy it with the packages and the two commands below.
\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
% Shrinks a table that is wider than the text.
\providecommand{\fitted}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}
% A character that LaTeX's own fonts lack. With XeLaTeX and a font that has it, print #2 instead.
\providecommand{\glyph}[2]{{\tiny[U+#1]}}
\begin{document}
\noindent Means with their 95\% intervals. Bold marks rank 1 by paired tests."""

_MAX_COLUMNS = 12
_MAX_LINES = 40
_MAX_FLOATS = 12
_NAME_WIDTH = 32
_MAX_NOTE_LENGTH = 600
_MAX_CAPTION_LENGTH = 240
_ESCAPES = {
    **{char: f"\\{char}" for char in "&%#_"},
    **{char: f"{{{char}}}" for char in "[]*-'"},  # Prevent ligatures, and options to \\.
    **{char: f"\\texttt{{\\symbol{{{ord(char)}}}}}" for char in '\\^~${}"'},
    **{char: f"${char}$" for char in "<>|"},
    **{"`": "{`}", "–": "{--}", "—": "{---}", "−": "$-$", "±": r"$\pm$", "×": r"$\times$"},
    **{"†": r"$^\dagger$", "‡": r"$^\ddagger$", "…": r"\dots{}", "ß": r"\ss{}", "ø": r"\o{}"},
    **{"‘": "{`}", "’": "{'}", "“": "{``}", "”": "{''}"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def render_latex(document: Document) -> str:
    lines = [_PREAMBLE]
    captioned = [
        [
            (": ".join(filter(None, (section.title, block.title))), block)
            for block in section.blocks
            if isinstance(block, Table)
        ]
        for section in document.sections
    ]
    labels = make_slugs(dict.fromkeys(caption for tables in captioned for caption, _ in tables))
    for tables in captioned:
        for batch in batched(tables, _MAX_FLOATS, strict=False):
            for caption, table in batch:
                text = _escape_text(
                    caption
                    if len(caption) <= _MAX_CAPTION_LENGTH
                    else f"{caption[:_MAX_CAPTION_LENGTH]}…"
                )
                lines += _render_floats(table, text, f"tab:{labels[caption]}")
            lines.append(r"\clearpage")
    return "\n".join([*lines, r"\end{document}", ""])


def _render_floats(table: Table, caption: str, label: str) -> Iterator[str]:
    """Render one float, or several if the table does not fit on a page."""
    keys, others = range(table.key_count), range(table.key_count, len(table.headers))
    step = len(others) if len(others) <= _MAX_COLUMNS else _MAX_COLUMNS * 2 // 3
    column_groups = ([*keys, *batch] for batch in batched(others, step, strict=False))
    parts = list(product(column_groups, _split_pages(table)))
    for number, (columns, page) in enumerate(parts, 1):
        suffix = f" ({number} of {len(parts)})" if len(parts) > 1 else ""
        yield f"\n\\begin{{table}}[!htbp]\n\\centering\\small\n\\caption{{{caption}{suffix}}}"
        yield f"\\label{{{label}{f':{number}' if number > 1 else ''}}}"
        yield from _render_tabular(table, columns, page)
        if table.notes and number == len(parts):
            notes = " ".join(_escape_text(note[:_MAX_NOTE_LENGTH]) for note in table.notes)
            yield rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {notes}}}"
        yield r"\end{table}"
        if suffix:
            yield r"\clearpage"


def _split_pages(table: Table) -> list[list[int]]:
    """Return the row indices of each page."""
    heights = (max(len(wrap_name(cell.text, _NAME_WIDTH)) for cell in row) for row in table.rows)
    pages = groupby(enumerate(accumulate(heights)), key=lambda item: item[1] // _MAX_LINES)
    return [[index for index, _ in page] for _, page in pages]


def _render_tabular(table: Table, columns: Sequence[int], page: Sequence[int]) -> Iterator[str]:
    headers = [table.headers[column] for column in columns]
    alignment = "".join("r" if header.is_numeric else "l" for header in headers)
    yield f"\\smallskip\\fitted{{\\begin{{tabular}}{{{alignment}}}\n\\toprule"
    yield " & ".join(map(_render_header, headers)) + r" \\"
    rows, group_starts = table.rows, {page[0], *accumulate(map(len, table.groups))}
    for index in page:
        if index in group_starts:
            yield r"\midrule"
        row = rows[index]
        cells = [_render_cell(row[c], table.longest_intervals[c]) for c in columns if c < len(row)]
        if (missing_count := len(columns) - len(cells)) and cells:
            cells[-1] = rf"\multicolumn{{{missing_count + 1}}}{{l}}{{{cells[-1]}}}"
        yield " & ".join(cells) + r" \\"
    yield "\\bottomrule\n\\end{tabular}}"


def _render_header(header: Header) -> str:
    lines = [*wrap_name(header.title, _NAME_WIDTH // 2), *filter(None, [header.subtitle])]
    return _render_lines(lines, "r" if header.is_numeric else "l")


def _render_cell(cell: Cell, padding: str) -> str:
    """Render a cell. One without an interval reserves the space of the interval `padding`."""
    text = _render_lines(wrap_name(cell.text, _NAME_WIDTH), "l")
    text = (rf"\textbf{{{text}}}" if cell.is_best else text) + _escape_text(cell.symbol)
    detail = rf" {{\scriptsize({_escape_text(' '.join(wrap_name(cell.detail, _NAME_WIDTH)))})}}"
    interval = rf"\,{{\scriptsize{{}}{_escape_text(cell.interval or padding)}}}"
    text += interval if cell.interval else rf"\phantom{{{interval}}}" if padding else ""
    return text + detail if cell.detail else text


def _render_lines(lines: Sequence[str], alignment: str) -> str:
    body = r"\\".join(map(_escape_text, lines))
    tabular = rf"\begin{{tabular}}[b]{{@{{}}{alignment}@{{}}}}{body}\end{{tabular}}"
    return tabular if len(lines) > 1 else body


def _escape_text(text: str) -> str:
    text = unicodedata.normalize("NFC", strip_control_characters(text))
    return re.sub(r"(?<=[A-Za-z0-9])\{-\}(?=[A-Za-z0-9])", "-", "".join(map(_escape_char, text)))


def _escape_char(char: str) -> str:
    if char in _ESCAPES or char.isascii():
        return _ESCAPES.get(char, char)
    parts = unicodedata.normalize("NFD", char)
    if parts[0].isascii() and parts[0].isalpha() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return rf"\glyph{{{ord(char):04X}}}{{{char}}}"
