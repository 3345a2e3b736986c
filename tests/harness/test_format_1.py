"""A run directory in format 1, written by the first release, must load completely."""

import json
import re
import shutil
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

import latentbench
from latentbench import Request
from latentbench.registry.discovery import resolve_import_spec
from latentbench.registry.model_factory import ModelSpec, create_model
from latentbench.storage.outputs import read_outputs
from latentbench.storage.run_directory import RunDirectory
from latentbench.utils.atomic_files import read_directory

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUN_DIRECTORY = RunDirectory(FIXTURES / "format-1")
TEST_TEXTS = json.loads((FIXTURES / "format-1-test-texts.json").read_text())
ENCODERS = ["gan", "dae-ebgan", "ae-ebgan", "dae", "contrastive", "lsa", "tfidf", "random"]
GENERATORS = ["copy", "lstm-lm", "guided-lm"]
ENCODING_GENERATORS = ["sentigan", "vae-seqgan", "no-vae", "two-vaes"]
THIRD_PARTY_ENCODERS = {
    "refitted": "format_1_plugins.py:RefittedEncoder",
    "stored": "format_1_plugins.py:StorableEncoder",
}


def copy_fixture(cli):
    shutil.copytree(RUN_DIRECTORY.path, cli.path / "stored")
    shutil.copy(FIXTURES / "format_1_plugins.py", cli.path)
    cli.write_text("new.txt", "\n".join(TEST_TEXTS))
    return cli


@pytest.fixture
def stored_run(cli):
    """A workspace with a copy of the run directory in `stored`, and the test texts in `new.txt`."""
    return copy_fixture(cli)


@pytest.fixture(scope="module")
def reported_run(shared_cli):
    """Like `stored_run`, with the rebuilt report in `out`."""
    shared_cli.renders_figures = True
    copy_fixture(shared_cli)("report stored --out out")
    return shared_cli


def get_manifest(name):
    (manifest,) = (
        manifest
        for manifest in RUN_DIRECTORY.load_model_manifests()
        if (manifest.model, manifest.dataset, manifest.is_search_trial) == (name, "toy", False)
    )
    return manifest


def get_outputs_path(name):
    return RUN_DIRECTORY.get_outputs_path(get_manifest(name).config.id)


def load_model_in_process(name):
    manifest = get_manifest(name)
    import_spec = resolve_import_spec("model", manifest.config.model)
    model = create_model(ModelSpec(name, import_spec, manifest.parameters))
    context = SimpleNamespace(seed=0, device="cpu", precision="float32", note=print)
    model.load(get_outputs_path(name) / "model", context)
    return model


def assert_equals_stored_vectors(name, vectors):
    expected = read_outputs(get_outputs_path(name)).vectors["test"]
    actual, expected = (v.toarray() if sparse.issparse(v) else v for v in (vectors, expected))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def find_table_rows(markdown):
    lines = (line for line in markdown.splitlines() if line.startswith("|"))
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def test_report_reproduces_stored_results(reported_run):
    stored_rows, rebuilt_rows = reported_run.read_results("stored"), reported_run.read_results()
    assert {row["status"] for row in stored_rows} == {"ok", "error"}
    assert [row for row in stored_rows if row not in rebuilt_rows] == []
    assert "diverged" in reported_run("show stored").stdout


def test_report_contains_published_score_and_claim(reported_run):
    report = reported_run.read_text("out/report.md")
    expected_row = ["toy", "gan", "precision@0.0001", "0.250", "0.750 ±0.208", "+0.500"]
    assert expected_row in find_table_rows(report)
    assert re.search(r"Holds on toy.*TF-IDF beats noise.*0\.967 for tfidf.*0\.517 for rand", report)


def test_report_contains_grid_search(reported_run):
    rows = find_table_rows(reported_run.read_text("out/report.md"))
    assert ["2", "**1.000**", "selected"] in rows
    assert ["4", "1.000", ""] in rows


def test_report_contains_private_examples_only_with_quote(reported_run):
    private_text = "wave boat fish fish and intrain23"
    assert private_text not in reported_run.read_text("out/report.md")
    reported_run("report stored --quote --out quoted")
    assert private_text in reported_run.read_text("quoted/report.md")


def test_stored_scores_keep_their_direction():
    record = RUN_DIRECTORY.load_record(get_manifest("lstm-lm").config.id)
    scores = {name: score for scores in record.metrics.values() for name, score in scores.items()}
    assert scores["perplexity"].higher_is_better is False
    assert scores["conformance"].higher_is_better is True


@pytest.mark.parametrize("name", ENCODERS + ENCODING_GENERATORS)
def test_stored_encoder_reproduces_stored_vectors(name):
    assert_equals_stored_vectors(name, load_model_in_process(name).encode(TEST_TEXTS))


@pytest.mark.parametrize("name", GENERATORS + ENCODING_GENERATORS)
def test_stored_generator_reproduces_stored_samples(name):
    expected = read_outputs(get_outputs_path(name)).samples["label-sea"]
    assert load_model_in_process(name).generate(Request("label-sea", 1000)) == expected


@pytest.mark.real_processes
@pytest.mark.skipif(not find_spec("tensorflow"), reason="requires the extra `tensorflow`")
def test_embed_reproduces_stored_vectors_of_tensorflow_model(stored_run):
    stored_run("embed stored -m nvdm new.txt")
    assert_equals_stored_vectors("nvdm", np.load(stored_run.path / "vectors.npy"))


@pytest.mark.parametrize(("name", "model"), THIRD_PARTY_ENCODERS.items())
def test_embed_reproduces_stored_vectors_of_third_party_model(stored_run, name, model):
    stderr = stored_run(f"embed stored -m {model} new.txt").stderr
    assert ("fitted again" in stderr) == (name == "refitted")
    assert_equals_stored_vectors(name, np.load(stored_run.path / "vectors.npy"))


@pytest.mark.parametrize(("name", "model"), THIRD_PARTY_ENCODERS.items())
def test_load_reproduces_stored_vectors_of_third_party_model(stored_run, name, model):
    with latentbench.load(stored_run.path / "stored", str(stored_run.path / model)) as encoder:
        assert_equals_stored_vectors(name, encoder.encode(TEST_TEXTS))


def test_generate_reproduces_stored_samples(stored_run):
    stdout = stored_run("generate stored -m lstm-lm --label label-sea -n 1000").stdout
    assert stdout.splitlines() == read_outputs(get_outputs_path("lstm-lm")).samples["label-sea"]


def test_reading_commands_do_not_modify_run_directory(reported_run):
    reported_run("show stored")
    reported_run("generate stored -m copy --label label-sea")
    for model in THIRD_PARTY_ENCODERS.values():
        reported_run(f"embed stored -m {model} new.txt")
    assert read_directory(reported_run.path / "stored") == read_directory(RUN_DIRECTORY.path)


@pytest.mark.parametrize(
    ("old", "new", "exit_code", "message"),
    [
        ('"setup":{', '"setup":', 0, "is corrupt: JSONDecodeError"),
        ('"format":1', '"format":999', 2, "has format 999"),
        ('"higher_is_better"', '"maximize"', 2, "does not match the schema of format 1"),
        ('"setup"', '"settings"', 2, "does not match the schema of format 1"),
    ],
    ids=["corrupt", "newer-format", "renamed-optional-field", "renamed-required-field"],
)
def test_unreadable_record_is_reported_with_its_cause(stored_run, old, new, exit_code, message):
    name = f"stored/records/{get_manifest('lstm-lm').config.id}.json"
    stored_run.write_text(name, stored_run.read_text(name).replace(old, new))
    stderr = stored_run("show stored", exit_code=exit_code).stderr
    assert f"{name} {message}" in stderr
    assert sum(cause in stderr for cause in ("corrupt", "Upgrade latentbench", "schema")) == 1
