"""Reader for xlsx workbooks. It reads stored values only, and runs no formula or macro."""

import re
import zipfile
import zlib
from functools import partial, reduce
from pathlib import Path
from typing import Any

from latentbench.data.readers import limits
from latentbench.data.readers.column_aliases import normalize_name
from latentbench.data.readers.header_detection import split_header
from latentbench.data.readers.options import ReadSettings
from latentbench.data.readers.table import Table, to_cell
from latentbench.interfaces.errors import UsageError, make_unknown_name_error

# Self-closing tags are excluded: such a cell has only a format, and uses no memory when read.
_CELL_REFERENCE = re.compile(rb"""c\s[^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>""")
_SHARED_STRING_INDEX = re.compile(rb"""t=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d+)""")
_SHARED_STRING_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>")


def read_workbook(path: Path, settings: ReadSettings) -> Table:
    """Read the sheet in `settings.sheet`, or else the only visible sheet that is not empty."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_decoded_size(path)
        with path.open("rb") as file:
            sheet = _select_sheet(CalamineWorkbook.from_filelike(file), settings.sheet, path.name)
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise UsageError(f"{path.name} is not a readable xlsx workbook: {error}") from None
    rows = [list(map(to_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    # Copy the value of a vertically merged cell, typically a label, to each row of its range.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    notes = [f"Read from the sheet {sheet.name}."]
    source = Table(path.name, notes=notes)
    source, body = split_header(source, enumerate(rows, 1), settings)
    return source.with_rows(list(body))


def _select_sheet(workbook: Any, requested: str | int | None, file_name: str) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=True)
    if requested is not None:
        names_by_key = {str(number): name for number, name in enumerate(names, 1)}
        names_by_key |= {normalize_name(name): name for name in names}
        if normalize_name(requested) not in names_by_key:
            raise make_unknown_name_error(f"sheet of {file_name}:", str(requested), names)
        return load_sheet(names_by_key[normalize_name(requested)])
    visible_names = (sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible)
    candidates = [sheet for sheet in map(load_sheet, visible_names) if sheet.height]
    if not candidates:
        raise UsageError(f"{file_name} is empty.")
    if len(candidates) > 1:
        sizes = ", ".join(f"{sheet.name} ({sheet.height:,} rows)" for sheet in candidates)
        example = f"[sheet={max(candidates, key=lambda sheet: sheet.height).name}]"
        raise UsageError(f"{file_name} has several sheets: {sizes}. Select one, as in {example}.")
    return candidates[0]


def _check_decoded_size(path: Path) -> None:
    """Check the limits on the uncompressed size, the cell grid and the expanded shared strings."""
    with zipfile.ZipFile(path) as archive:
        limits.BYTES.check_size(sum(member.file_size for member in archive.infolist()), path.name)
        members = {name.lower(): name for name in archive.namelist()}
        if "xl/workbook.xml" not in members:
            raise UsageError(f"{path.name} is not an xlsx workbook. Save it as xlsx or CSV.")
        strings = archive.read(member) if (member := members.get("xl/sharedstrings.xml")) else b""
        lengths = dict(enumerate(map(len, _SHARED_STRING_END.split(strings))))
        cell_count = byte_count = 0
        for xml in (archive.read(members[name]) for name in members if "sheets/" in name):
            references = _CELL_REFERENCE.findall(xml)
            row_count = max((int(row) for _, row in references), default=0)
            columns = {column for column, _ in references}
            cell_count += row_count * max(map(_parse_column_letters, columns), default=0)
            byte_count += sum(lengths.get(int(i), 0) for i in _SHARED_STRING_INDEX.findall(xml))
            limits.CELLS.check_size(cell_count, f"The used range of {path.name}")
            limits.BYTES.check_size(byte_count, path.name)


def _parse_column_letters(letters: bytes) -> int:
    """Convert a column reference such as `AB` to its 1-based index."""
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
