"""Markdown output."""

import re
from collections.abc import Iterable, Iterator

from tabulate import tabulate

from latentbench.report import document as nodes
from latentbench.utils.formatting import strip_control_characters

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)|(?<=www)\.")
_LIST_MARKER = re.compile(r"^(\d*)([-+]|(?<=\d)[.)](?= ))")


def render_markdown(document: nodes.Document) -> str:
    parts = [f"# latentbench: {escape_markdown(document.title)}"]
    parts += [f"> **Note:** {escape_markdown(warning)}" for warning in document.warnings]
    for section in document.sections:
        parts += [f"## {escape_markdown(section.title)}", escape_markdown(section.introduction)]
        parts += [part for block in section.blocks for part in _render_block(block, "###")]
    return "\n\n".join(filter(None, parts)) + "\n"


def _render_block(block: nodes.Block, heading: str) -> Iterator[str]:
    if title := escape_markdown(block.title):
        yield f"{heading} {title}"
    match block:
        case nodes.Table():
            yield from (_render_table(block), _render_list(block.notes))
        case nodes.Figure():
            yield from (f"![{title}]({block.path})", f"*{escape_markdown(block.caption)}*")
        case nodes.TextBlock(is_code=True):
            yield "\n".join(f"    {strip_control_characters(str(line))}" for line in block.lines)
        case nodes.TextBlock():
            yield _render_list(block.lines)
        case nodes.CollapsibleBlock():
            for child in block.blocks:
                yield from _render_block(child, f"{heading}#")


def _render_table(table: nodes.Table) -> str:
    rows = [
        [*map(_render_cell, row), *[""] * (len(table.headers) - len(row))] for row in table.rows
    ]
    headers = [escape_markdown(f"{h.title} {h.subtitle}".strip()) for h in table.headers]
    alignments = ["right" if header.is_numeric else "left" for header in table.headers]
    return str(tabulate(rows, headers, "pipe", colalign=alignments, disable_numparse=True))


def _render_cell(cell: nodes.Cell) -> str:
    text = f"**{escape_markdown(cell.text)}**" if cell.is_best else escape_markdown(cell.text)
    detail = cell.detail and f"({escape_markdown(cell.detail)})"
    return " ".join(filter(None, (text + cell.symbol, cell.interval, detail)))


def _render_list(lines: Iterable[str | nodes.Conclusion]) -> str:
    return "\n".join(f"- {_render_list_item(line)}" for line in lines)


def _render_list_item(line: str | nodes.Conclusion) -> str:
    if isinstance(line, nodes.Conclusion):
        return f"**{escape_markdown(line.summary)}** {escape_markdown(line.detail)}".rstrip()
    return _LIST_MARKER.sub(r"\1\\\2", escape_markdown(line).strip())


def escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", strip_control_characters(text))
