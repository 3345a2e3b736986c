"""Terminal output, designed for 100 columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from latentbench.report import notes
from latentbench.report.conclusions import build_conclusions, list_chance_alerts
from latentbench.report.document import Cell, Conclusion, Table
from latentbench.report.formatting import wrap_text
from latentbench.report.leaderboard import build_leaderboards
from latentbench.report.results import RunResults
from latentbench.report.tables import published, recommendations, scores
from latentbench.utils.formatting import strip_control_characters

_MIN_TEXT_WIDTH = 14
"""Names are wrapped to fit a table, but not below this width."""
_MIN_UNWRAPPED_WIDTH = 22
"""Optional columns are dropped before a name of this width is wrapped."""


def print_report(results: RunResults, console: Console) -> None:
    """Print each dataset's main tables and conclusions, then the claims, legend and warnings."""
    leaderboards = {leaderboard.dataset: leaderboard for leaderboard in build_leaderboards(results)}
    printed: list[Table] = []

    def print_tables(*tables: Table) -> None:
        for table in (table for table in tables if not table.is_empty):
            _print_table(table, console)
            printed.append(table)

    for dataset, leaderboard in leaderboards.items():
        print_lines([Conclusion(f"{dataset}:", notes.describe_dataset(leaderboard))], console)
        print_lines(list_chance_alerts(leaderboard), console, "yellow")
        summary = scores.build_summary_table(leaderboard)
        checkpoint_notes = notes.describe_checkpoints(leaderboard.experiments)
        print_tables(replace(summary, notes=[*checkpoint_notes, *summary.notes]))
        for output in ("samples", "vectors"):
            print_tables(*scores.build_score_tables(leaderboard, output, main_only=True))
        print_lines(notes.list_failures(leaderboard), console, "red")
        print_tables(replace(recommendations.build_recommendation_table(leaderboard), notes=()))
        print_lines(build_conclusions(leaderboard), console)
    if len(leaderboards) > 1:
        print_tables(recommendations.build_dataset_matrix([*leaderboards.values()]))
    for block in published.build_claim_blocks(results.manifest.claims, leaderboards):
        print_lines([block.title], console, "bold")
        print_lines(block.lines, console)
    print_lines(notes.list_legend(printed), console, "dim")
    print_lines(
        [*notes.list_warnings(results), *notes.describe_omitted(results)], console, "yellow"
    )


def print_lines(lines: Iterable[str | Conclusion], console: Console, style: str = "") -> None:
    """Print `lines` after a blank line, without interpreting markup or control characters."""
    for index, line in enumerate(lines):
        text = Text(strip_control_characters(str(line)), style)
        if isinstance(line, Conclusion):
            text.stylize("bold", 0, len(line.summary))
        console.print(text if index else Text("\n") + text)


@dataclass(frozen=True)
class _Layout:
    """One way to print some columns of a table."""

    table: Table
    columns: Sequence[int]
    gap: int = 2
    has_all_intervals: bool = True
    """If false, only the first column that has intervals shows them."""
    text_width: int = _MIN_TEXT_WIDTH

    def render_column(self, index: int) -> list[Text]:
        """Return the header and the cells of the complete rows."""
        table, header = self.table, self.table.headers[index]
        is_shown = self.has_all_intervals or not any(table.longest_intervals[:index])
        interval_width = len(_format_interval(table.longest_intervals[index])) * is_shown
        is_wrapped = index == 0 or table.is_textual
        width = self.text_width if is_wrapped else None
        lines = filter(None, (header.title, header.subtitle))
        title = "\n".join(part for line in lines for part in wrap_text(line, width or 24))
        cells = (row[index] for row in table.rows if len(row) == len(table.headers))
        return [Text(title), *(_render_cell(c, interval_width, width, table) for c in cells)]

    def measure_width(self) -> int:
        columns = ("\n".join(t.plain for t in self.render_column(i)) for i in self.columns)
        return sum(max(map(cell_len, c.split("\n"))) + self.gap for c in columns) - self.gap


def _print_table(table: Table, console: Console) -> None:
    for layout in _select_layouts(table, console.width):
        widths = range(console.width, _MIN_TEXT_WIDTH, -2)
        wider = (replace(layout, text_width=width) for width in widths)
        _print_layout(
            next((w for w in wider if w.measure_width() <= console.width), layout), console
        )
    for row in (row for row in table.rows if len(row) < len(table.headers)):
        console.print(Text(strip_control_characters("  ".join(cell.text for cell in row)), "dim"))
    print_lines(table.notes, console)


def _select_layouts(table: Table, max_width: int) -> list[_Layout]:
    """Omit intervals and then optional columns until the table fits, or else split it."""
    columns = range(len(table.headers))
    required_count = sum(not header.is_optional for header in table.headers)
    candidates = [
        _Layout(table, columns[:count], gap, has_all_intervals, text_width)
        for text_width in (_MIN_UNWRAPPED_WIDTH, _MIN_TEXT_WIDTH)
        for count in range(len(columns), required_count - 1, -1)
        for has_all_intervals in (True, False)
        for gap in (2, 1)
    ]
    if layout := next((c for c in candidates if c.measure_width() <= max_width), None):
        return [layout]
    parts = [list(columns[: table.key_count + 1])]
    for column in columns[table.key_count + 1 :]:
        if (
            _Layout(table, [*parts[-1], column], 2, True, _MIN_UNWRAPPED_WIDTH).measure_width()
            > max_width
        ):
            parts.append(list(columns[: table.key_count]))
        parts[-1].append(column)
    return [_Layout(table, part) for part in parts]


def _print_layout(layout: _Layout, console: Console) -> None:
    padding = (0, 0, 0, layout.gap - 1)
    grid = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=padding)
    headers, *rows = zip(*map(layout.render_column, layout.columns), strict=True)
    for index, text in zip(layout.columns, headers, strict=True):
        is_numeric = layout.table.headers[index].is_numeric
        grid.add_column(text, justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*row)
    console.print()
    console.print(grid)


def _format_interval(text: str) -> str:
    """Omit the leading zeros: `±0.012` becomes ` ±.012`."""
    return " " + re.sub(r"(?<!\d)0(?=\.)", "", text) if text else ""


def _render_cell(cell: Cell, interval_width: int, width: int | None, table: Table) -> Text:
    text = strip_control_characters(f"{cell.text} {cell.symbol}".rstrip())
    interval = _format_interval(cell.interval) if interval_width else ""
    if not table.is_textual:
        # Pad with no-break spaces, because Rich strips trailing ordinary spaces.
        interval = interval.ljust(interval_width, "\N{NO-BREAK SPACE}")
    details = wrap_text(cell.detail, width) if cell.detail and width and table.is_textual else []
    return Text.assemble(
        ("\n".join(wrap_text(text, width)) if width else text, "bold green" * cell.is_best),
        (interval + "".join(f"\n{line}" for line in details), "dim"),
    )
