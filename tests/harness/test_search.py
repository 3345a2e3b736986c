"""Grid search."""

import json

import pytest

from latentbench import UsageError
from latentbench.planning.parameter_grid import sample_grid

SUITE = """
seeds = 2
datasets = ["data.py:ToyDataset"]
models = [{ name = "tuned", model = "models.py:NoisyEncoder", grid = { output_noise = %s } }]
"""


def test_search_selects_on_validation_and_tests_only_selected_candidate(cli):
    cli.write_text("suite.toml", SUITE % "[50, 0.1, 9, -1]")
    cli("run suite.toml --out out", exit_code=1)
    assert cli.read_text("tested.log").split() == ["0.1", "0.1"]
    assert {json.loads(row["parameters"])["output_noise"] for row in cli.read_results()} == {0.1}
    (experiment,) = json.loads(cli.read_text("out/run.json"))["experiments"]
    assert [
        (result["selected"], result["validation"] is None) for result in experiment["search"]
    ] == [
        (False, False),
        (True, False),
        (False, False),
        (False, True),
    ]
    cli.write_text("suite.toml", SUITE % "[50, 0.1, 9]")
    fit_count = cli.count_fits()
    cli("run suite.toml --out out")
    assert cli.count_fits() == fit_count


@pytest.mark.parametrize(
    ("values", "message"),
    [("['text']", "valid number"), ("[]", "at least 1 item"), ("1", "valid list")],
)
def test_invalid_grid_is_rejected_before_training(cli, values, message):
    cli.write_text("suite.toml", SUITE % values)
    assert message in cli("run suite.toml", exit_code=2).stderr
    assert cli.count_fits() == 0


def test_candidate_count_is_independent_of_grid_size_and_key_order():
    small_grid, large_grid = {"a": [1, 2], "b": [3, 4]}, {"a": range(50), "b": range(50)}
    assert len({tuple(point.values()) for point in sample_grid(small_grid, 4)}) == 4
    assert len({tuple(point.values()) for point in sample_grid(large_grid, 4)}) == 4
    assert sample_grid(large_grid, 4) == sample_grid(dict(reversed(large_grid.items())), 4)
    with pytest.raises(UsageError, match="limit is 1,000,000"):
        sample_grid(dict.fromkeys("abcdefg", range(10)), 4)
