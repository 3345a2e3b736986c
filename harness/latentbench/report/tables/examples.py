"""Tables of generated samples and nearest neighbors."""

from collections.abc import Iterator

from latentbench.interfaces.dataset import Row
from latentbench.report.document import Block, Cell, CollapsibleBlock, Header, Table, TextBlock
from latentbench.report.leaderboard import Leaderboard
from latentbench.report.tables.columns import make_model_cell
from latentbench.storage.schema import Examples, PlotData

_MAX_LABELS = 10
_SAMPLES_PER_LABEL = 3
_NEIGHBORS_PER_QUERY = 2
_PRIVATE_NOTE = "This data is not public, so its texts and samples are omitted. --quote adds them."


def build_example_blocks(leaderboard: Leaderboard) -> Iterator[Block]:
    has_examples = any(e.examples != Examples() for e in leaderboard.experiments)
    if not has_examples and any(e.plots != PlotData() for e in leaderboard.experiments):
        yield TextBlock("Examples", [_PRIVATE_NOTE])
    if not (table := _build_sample_table(leaderboard)).is_empty:
        yield CollapsibleBlock("Generated samples", [table])
    if tables := list(_build_neighbor_tables(leaderboard)):
        yield CollapsibleBlock("Nearest neighbors", tables)


def _build_sample_table(leaderboard: Leaderboard) -> Table:
    note = "The first samples drawn, without selection."
    if len(leaderboard.labels) > _MAX_LABELS:
        note += f" The first {_MAX_LABELS} labels of {len(leaderboard.labels)}."
    groups = [
        [
            [make_model_cell(experiment), Cell(label), Cell(text)]
            for label, texts in list(experiment.examples.samples.items())[:_MAX_LABELS]
            for text in texts[:_SAMPLES_PER_LABEL]
        ]
        for experiment in leaderboard.experiments
    ]
    headers = [Header(title, is_numeric=False) for title in ("Model", "Requested label", "Sample")]
    return Table("", headers, groups, notes=[note])


def _build_neighbor_tables(leaderboard: Leaderboard) -> Iterator[Table]:
    groups_by_query: dict[Row, list[list[list[Cell]]]] = {}
    for experiment in leaderboard.experiments:
        for query, *neighbors in experiment.examples.neighbors:
            rows = []
            for text, label in neighbors[:_NEIGHBORS_PER_QUERY]:
                symbol = "✓" if label == query.label else "✗"
                rows.append([make_model_cell(experiment), Cell(f"{symbol} {label}"), Cell(text)])
            groups_by_query.setdefault(query, []).append(rows)
    headers = [Header(t, is_numeric=False) for t in ("Model", "Label", "Nearest texts")]
    for query, groups in groups_by_query.items():
        yield Table(f"“{query.text}” ({query.label})", headers, groups)
