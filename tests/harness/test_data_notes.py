"""The notes on a dataset, and their position in the report."""

from dataclasses import replace

import pytest
from synthetic_runs import SyntheticModel, write_run

from latentbench import Corpus, Row, Score, ScoreInfo
from latentbench.data.grouping import describe_test_overlap
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader
from latentbench.report.builder import _build_dataset_section
from latentbench.report.figures.builder import FigureBuilder
from latentbench.report.leaderboard import build_leaderboards
from latentbench.report.loader import load_results
from latentbench.report.tables import scores

ROWS = [Row(f"{first}{second} text", first) for first in "ab" for second in "cdefghijklmnop"]


def load_summary(corpus):
    config = PluginConfig("data", "", instance=replace(corpus, language="none"))
    return DatasetLoader.from_config(config).load().summary


def load_leaderboard(path, model):
    return build_leaderboards(load_results([write_run(path, [model])]))[0]


def test_reading_notes_are_merged_and_separate_from_split_notes(tmp_path):
    notes = ["train.csv: Read with quote=none.", "Read 28 rows.", "test.csv: Read with quote=none."]
    leaderboard = load_leaderboard(tmp_path, SyntheticModel("model", 0.7))
    leaderboard.data = load_summary(Corpus(ROWS, notes=notes))
    summary, *_, reading = _build_dataset_section(leaderboard, FigureBuilder(["model"], [])).blocks
    assert summary.notes == ["Only 7 texts are tested, so every score has high variance."]
    assert reading.title == "How the data was read"
    assert reading.blocks[0].lines == ["train.csv, test.csv: Read with quote=none.", notes[1]]


def test_overlap_of_test_and_training_is_counted_once():
    summary = load_summary(Corpus(ROWS, test=ROWS[::7], validation=ROWS[1:2]))
    assert describe_test_overlap(summary) == []
    expected = ["Test texts that also occur in the training split: 4."]
    assert describe_test_overlap(replace(summary, notes=[])) == expected


@pytest.mark.parametrize(
    ("supplied", "expected"),
    [
        ({}, ["Creating the validation and test splits kept near-duplicates together."]),
        ({"test": ROWS[:1]}, ["Creating the validation split kept near-duplicates together."]),
        ({"test": ROWS[:1], "validation": ROWS[1:2]}, []),
    ],
)
def test_near_duplicate_note_names_only_created_splits(supplied, expected):
    notes = load_summary(Corpus([*ROWS[2:], Row("BP text!", "b")], **supplied)).notes
    prefix = "Examples with a near-duplicate: 2. "
    assert [note.removeprefix(prefix) for note in notes if "near-dup" in note] == expected


@pytest.mark.parametrize("in_summary", [True, False])
def test_table_is_omitted_if_summary_has_all_its_columns(tmp_path, in_summary):
    info = ScoreInfo("size", table="Sizes", in_summary=in_summary)
    model = SyntheticModel("model", 0.7, scores={"size": Score(3)}, score_info={"size": info})
    tables = scores.build_score_tables(load_leaderboard(tmp_path, model), "vectors")
    assert ("Sizes" in [table.title for table in tables]) != in_summary
