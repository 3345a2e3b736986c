"""Invalid arguments, plugin specs and suite files."""

from importlib.metadata import version
from types import SimpleNamespace

import pytest
import torch

from latentbench import UsageError
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader
from latentbench.planning.suite_loader import build_suite, read_suite
from latentbench.registry.spec_parser import parse_spec

VALID_RUN = "run -m models.py:LetterCountEncoder -d data.py:ToyDataset"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m dae-ebgn", "Did you mean 'dae-ebgan'?"),
        ("-d 20newsgroup", "Did you mean '20newsgroups'?"),
        ("-m lsa[dimension=3]", "Did you mean 'dimensions'?"),
        ("-d data.py:ToyDataset[row_cont=3]", "Did you mean 'row_count'?"),
        ("-m models.py:LeterCountEncoder", "Did you mean 'LetterCountEncoder'?"),
        ("quik", "Did you mean 'quick'?"),
        ("-m random[dimensions=many]", "valid integer"),
        ("-m models.py:LetterCountEncoder[noise=-1]", "greater than or equal to 0"),
        ("-m models.py:LetterCountEncoder[noise=nan]", "noise='nan'"),
        ("-m models.py:LetterCountEncoder[input_file=absent.txt]", "does not exist"),
        ("-d data.py:MissingFileDataset", "could not be read: FileNotFoundError"),
        ("-m data.py:ToyDataset", "is not a model"),
        ("-m absent.py:Model", "absent.py does not exist"),
    ],
)
def test_run_rejects_invalid_arguments_before_training(cli, arguments, message):
    assert message in cli(f"{VALID_RUN} {arguments}", exit_code=2).stderr
    assert cli.count_fits() == 0
    assert not (cli.path / "runs").exists()


@pytest.mark.real_processes
@pytest.mark.parametrize("option", ["-m", "-d", "--metric"])
def test_plugin_import_error_is_reported_with_line_number(cli, option):
    cli.write_text("typo.py", "import json\n\njson.loads('{')\n")
    stderr = cli(f"{VALID_RUN} {option} typo.py:Plugin", exit_code=2).stderr
    assert "could not be loaded: JSONDecodeError" in stderr
    assert "typo.py, line 3)" in stderr


def test_dataset_returning_non_corpus_is_rejected():
    config = PluginConfig("data", "", instance=SimpleNamespace(load=list))
    with pytest.raises(UsageError, match="must return a Corpus, not a list"):
        DatasetLoader.from_config(config).read_corpus()


@pytest.mark.real_processes
@pytest.mark.skipif(torch.cuda.is_available(), reason="requires a machine without a GPU")
def test_device_cuda_is_rejected_without_gpu(cli):
    assert "no CUDA device" in cli(f"{VALID_RUN} -m dae --device cuda", exit_code=2).stderr


def test_run_does_not_overwrite_files_outside_run_directory(cli):
    cli.write_text("documents/report.md", "user content")
    assert "not a run directory" in cli(f"{VALID_RUN} --out documents", exit_code=2).stderr
    assert cli.read_text("documents/report.md") == "user content"


def test_parse_spec_keeps_option_values_as_strings():
    options = {"a": "01", "b": "x, y", "c": ["1", "2"], "d": ""}
    assert parse_spec("m[ a = 01, b='x, y',c=[1, 2],d=]") == ("m", options)


@pytest.mark.parametrize("text", ["m[a=1,b]", "m[a=1", "m[a=1,a=2]"])
def test_parse_spec_rejects_malformed_options(text):
    with pytest.raises(UsageError):
        parse_spec(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('model = ["lsa"]', "Did you mean 'models'"),
        ("seeds = 0", "seeds: Input should be greater than 0, got 0"),
        ('models = [{name = "lsa", parameter = {}}]', "Did you mean 'parameters'"),
        ('datasets = ["imdb"]\nmodels = ["lsa", "lsa"]', "Two models"),
        ('datasets = ["imdb"]\nmodels = [{name = "lsa", datasets = ["imbd"]}]', "mean 'imdb'"),
        ("models = [", r"suite\.toml"),
    ],
)
def test_invalid_suite_file_is_rejected(tmp_path, content, message):
    (tmp_path / "suite.toml").write_text(content)
    with pytest.raises(UsageError, match=message):
        read_suite(str(tmp_path / "suite.toml"))


def test_model_option_extends_suite_and_dataset_option_replaces_its_datasets(tmp_path):
    suite_path = tmp_path / "suite.toml"
    suite_path.write_text(
        '\ufeffdatasets = ["imdb"]\r\n'
        'models = [{name = "small", model = "lsa", parameters = {dimensions = 5}}]'
    )
    suite = build_suite(
        str(suite_path), [PluginConfig.from_spec("tfidf")], [PluginConfig.from_spec("finegrained")]
    )
    assert [(model.name, model.plugin, model.parameters) for model in suite.models] == [
        ("small", "lsa", {"dimensions": 5}),
        ("tfidf", "tfidf", {}),
    ]
    assert [dataset.name for dataset in suite.datasets] == ["finegrained"]
    assert suite.seeds == 3


def test_version_option_works_without_command(cli):
    assert cli("--version").stdout == f"latentbench {version('latentbench')}\n"
