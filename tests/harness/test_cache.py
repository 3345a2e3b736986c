"""Which changes invalidate a cached trial, and which do not."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from latentbench import Placement
from latentbench.execution.model_inspection import inspect_model
from latentbench.planning import trials
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader

pytestmark = pytest.mark.real_processes

RUN_TOY = "run -d data.py:ToyDataset --seeds 1 --out out"
RUN = f"{RUN_TOY} -m models.py:LetterCountEncoder[noise=0.5,input_file=notes.txt]"

PLUGIN_PACKAGE = """
from latentbench import hookimpl

@hookimpl
def register_models():
    return {"packaged": "package.model:LetterCountEncoder"}
"""

METRIC_SUITE = """
seeds = 1
models = ["models.py:LetterCountEncoder"]
datasets = ["data.py:ToyDataset"]
metrics = ["metrics.py:DimensionMetric[multiplier={multiplier}]"]
"""


@pytest.fixture
def cached_run(cli):
    cli.write_text("notes.txt", "first")
    cli.install_distribution("helperlib", "1.0")
    cli.append_text("sibling_module.py", "import helperlib\n")
    cli(RUN)
    assert cli.count_fits() == 1
    return cli


def test_repeated_run_is_cached_and_force_reproduces_scores(cached_run):
    results, scores = cached_run.read_results(), cached_run.read_scores()
    assert "cached" in cached_run(RUN).stderr
    assert (cached_run.count_fits(), cached_run.read_results()) == (1, results)
    cached_run(f"{RUN} --force")
    assert (cached_run.count_fits(), cached_run.read_scores()) == (2, scores)


def test_change_to_any_fingerprint_input_retrains(cached_run):
    def count_new_fits(command):
        previous_count = cached_run.count_fits()
        cached_run(command)
        return cached_run.count_fits() - previous_count

    assert count_new_fits(RUN.replace("noise=0.5", "noise=0.6")) == 1
    assert count_new_fits(RUN.replace("ToyDataset", "ToyDataset[row_count=41]")) == 1
    assert count_new_fits(RUN.replace("--seeds 1", "--seeds 2")) == 1
    assert count_new_fits(f"{RUN} --precision bfloat16") == 1
    cached_run.write_text("notes.txt", "second")
    assert count_new_fits(RUN) == 1
    cached_run.append_text("models.py", "EDITED = True\n")
    assert count_new_fits(RUN) == 1
    cached_run.append_text("sibling_module.py", "EDITED = True\n")
    assert count_new_fits(RUN) == 1
    cached_run.install_distribution("helperlib", "1.1")
    assert count_new_fits(RUN) == 1
    assert count_new_fits(RUN) == 0


def test_plugin_files_with_same_sibling_name_each_import_their_own(cli):
    cli.append_text("data.py", "import sibling_module\n")
    cli.write_text("other/models.py", cli.read_text("models.py"))
    for letters in ("abc", "abcde"):
        cli.write_text("other/sibling_module.py", f"LETTERS = {letters!r}\n")
        cli(f"{RUN_TOY} -m models.py:LetterCountEncoder -m other/models.py:DeterministicEncoder")
        paths = cli.path.glob("out/outputs/*/test.npz")
        widths = {np.load(path)["vectors"].shape[1] for path in paths}
        assert len(letters) in widths
    assert (cli.count_fits(), len(widths)) == (3, 3)


def test_trial_id_depends_on_device_and_protocol_version(monkeypatch):
    model = inspect_model(PluginConfig.from_spec("random"))
    dataset = DatasetLoader.from_config(PluginConfig.from_spec("subjectivity")).load()

    def compute_trial_id(model):
        return trials.create_trial("random", model, dataset, metrics=[]).config.id

    trial_id = compute_trial_id(model)
    assert compute_trial_id(model) == trial_id
    gpu_trial_id = compute_trial_id(replace(model, placement=Placement("cuda")))
    monkeypatch.setattr(trials, "PROTOCOL_VERSION", trials.PROTOCOL_VERSION + 1)
    assert len({trial_id, gpu_trial_id, compute_trial_id(model)}) == 3


def test_data_file_of_plugin_package_retrains_and_unused_module_does_not(cli):
    cli.install_distribution("package", source=PLUGIN_PACKAGE, entry_point="package")
    model_source = cli.read_text("models.py").replace("sibling_module", ".sibling_module")
    model_source += "Path(__file__).with_name('words.txt').read_text()\n"
    cli.write_text("site/package/model.py", model_source)
    cli.write_text("site/package/sibling_module.py", cli.read_text("sibling_module.py"))
    for content, expected_fit_count in [("a", 1), ("a", 1), ("b", 2)]:
        cli.write_text("site/package/words.txt", content)
        cli.write_text("site/package/other_model.py", f"FIT_COUNT = {cli.count_fits()}")
        cli(f"{RUN_TOY} -m packaged")
        assert cli.count_fits() == expected_fit_count


def test_trial_id_depends_on_files_in_string_directory_and_list_parameters(cli):
    command = f"{RUN_TOY} -m models.py:PathParameterEncoder[files=[a.txt],directory=./vectors]"
    cli.write_text("a.txt", "first")
    cli(command)
    trial_ids = [cli(f"{command} --dry-run").stdout.split()[1]]
    for name, text in [("words.txt", "1"), ("words.txt", "2"), ("vectors/x", "1"), ("a.txt", "2")]:
        cli.write_text(name, text)
        trial_ids.append(cli(f"{command} --dry-run").stdout.split()[1])
    assert len(set(trial_ids)) == 5


def test_outputs_are_not_cached_if_source_changes_during_trial(cli):
    result = cli(f"{RUN_TOY} -m models.py:SelfModifyingEncoder", exit_code=1)
    assert "source changed during the run" in result.stderr
    assert not list(cli.path.glob("out/outputs/*"))


def test_row_order_parameter_spelling_jobs_and_paths_do_not_retrain(cached_run):
    scores = list(cached_run.read_scores().values())
    (cached_run.path / "out").rename(cached_run.path / "moved")
    (cached_run.path / "other").mkdir()
    for name in ("models.py", "sibling_module.py", "notes.txt"):
        shutil.move(cached_run.path / name, cached_run.path / "other")
    model = "other/models.py:LetterCountEncoder[input_file=other/notes.txt,scale=1,noise=.50]"
    dataset = "data.py:ToyDataset[shuffle_seed=5]"
    cached_run(f"run --jobs 1 --out moved --seeds 1 -d {dataset} -m {model}")
    assert (cached_run.count_fits(), list(cached_run.read_scores("moved").values())) == (1, scores)


def test_cached_record_has_notes_of_current_data_file(cli):
    rows = "".join(f"{a}{b} text,{a}\n" for a in "ab" for b in "cdefghijkl")
    for name in ("first.csv", "second.csv"):
        cli.write_text(name, f"text,label\n{rows}")
        stderr = cli(f"run -d {name}[language=en] -m random --seeds 1 --folds 1 --out out").stderr
    assert "cached random" in stderr
    assert "2 labels from second.csv" in cli.read_text("out/report.md")


def test_changed_metric_rescores_without_training(cli):
    for multiplier in (1, 2):
        cli.write_text("suite.toml", METRIC_SUITE.format(multiplier=multiplier))
        assert "width" in cli("run suite.toml --out out").stdout
        assert (cli.count_fits(), list(cli.read_scores().values())) == (1, [26 * multiplier])


def test_corrupt_record_rescores_and_corrupt_outputs_retrain(cached_run):
    scores = cached_run.read_scores()
    (record_path,) = cached_run.path.glob("out/records/*")
    record_path.write_text("{")
    cached_run(RUN)
    assert (cached_run.count_fits(), cached_run.read_scores()) == (1, scores)
    record_path.unlink()
    next(cached_run.path.glob("out/outputs/*/test.npz")).write_bytes(b"PK")
    cached_run(RUN)
    assert (cached_run.count_fits(), cached_run.read_scores()) == (2, scores)


@pytest.mark.parametrize(
    "pattern", ["outputs/*/train.npz", "outputs/*/manifest.json", "refit_data/*"]
)
def test_run_restores_missing_file_that_embed_needs(cached_run, pattern):
    next(cached_run.path.glob(f"out/{pattern}")).unlink()
    cached_run(RUN)
    assert list(cached_run.path.glob(f"out/{pattern}"))
    assert cached_run.count_fits() == (2 if pattern.startswith("outputs") else 1)


def test_second_run_reports_only_its_trials_and_keeps_earlier_ones_cached(cached_run):
    cached_run("run -m models.py:DeterministicEncoder -d data.py:ToyDataset --seeds 3 --out out")
    reported_trials = {(row["model"], row["seed"]) for row in cached_run.read_results()}
    assert reported_trials == {("models.py:DeterministicEncoder", "0")}
    assert cached_run(f"{RUN} --dry-run").stdout.startswith("cached")
