"""The conformance checks of `latentbench check` and `latentbench.testing`."""

from pathlib import Path

import pytest

from latentbench.testing import data_checks, model_checks

PLUGIN_FILE = Path(__file__).parents[1] / "fakes/invalid_plugins.py"
FAILED_CHECK_BY_MODEL = {
    "WrongFitSignature": "fits",
    "VariableWidth": "vectors_have_one_shape_and_are_finite",
    "BatchDependent": "a_vector_does_not_depend_on_its_batch",
    "NanOnEmptyText": "encodes_empty_and_unseen_text",
    "EmptySamples": "generates_every_label",
    "IgnoresRequestSeed": "the_same_request_gives_the_same_samples",
    "MutatesInput": "leaves_its_input_unchanged",
    "IgnoresSeed": "the_same_seed_gives_the_same_result",
    "FalselyDeterministic": "the_same_seed_gives_the_same_result",
    "IncompleteSave": "saves_and_loads",
    "SavesPickle": "saves_and_loads",
}
FAILED_CHECK_BY_DATASET = {
    "SingleRowDataset": "loads_and_splits",
    "NondeterministicDataset": "loads_the_same_twice",
    "UnseenLabelDataset": "every_label_is_in_training",
    "EmptyTextDataset": "no_text_is_empty",
}
FAILED_CHECKS = FAILED_CHECK_BY_MODEL | FAILED_CHECK_BY_DATASET


def test_every_check_is_covered_by_invalid_plugin():
    check_names = {check.name for check in (*model_checks(""), *data_checks(""))}
    assert check_names == set(FAILED_CHECKS.values())


@pytest.mark.parametrize(("plugin", "check_name"), FAILED_CHECKS.items())
def test_invalid_plugin_fails_its_check(plugin, check_name):
    get_checks = model_checks if plugin in FAILED_CHECK_BY_MODEL else data_checks
    checks = {check.name: check for check in get_checks(f"{PLUGIN_FILE}:{plugin}")}
    with pytest.raises(AssertionError):
        checks[check_name]()


@pytest.mark.parametrize("plugin", ["invalid_plugins.py:ValidModel", "subjectivity"])
def test_check_command_passes_valid_plugin(cli, plugin):
    stdout = cli(f"check {plugin}").stdout
    assert "passed" in stdout
    assert "failed" not in stdout


@pytest.mark.parametrize(
    ("plugin", "advice"),
    [("BatchDependent", "disable dropout"), ("NondeterministicDataset", "fixed seed")],
)
def test_check_command_prints_advice_for_invalid_plugin(cli, plugin, advice):
    assert advice in cli(f"check invalid_plugins.py:{plugin}", exit_code=1).stdout
