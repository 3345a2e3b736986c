"""Downloads are not timed, and a failed one does not fail a built-in suite."""

import pytest

from latentbench.planning.suite_loader import read_suite

RUN_TOY = "-d data.py:ToyDataset --seeds 1 --out out"
SLOW_DOWNLOAD_MODEL = """
import time
import numpy as np

class Model:
    def prepare_resources(self, language):
        time.sleep(1)
        self.resolved_model = f"{language}-model"

    def fit(self, data, context):
        pass

    def encode(self, texts):
        return np.array([[len(text), 1.0] for text in texts])
"""
SUITE_PLUGIN = """
from pathlib import Path
from latentbench import hookimpl

@hookimpl
def register_suites():
    return {"registered": Path("suite.toml").absolute()}
"""


def test_download_time_is_not_part_of_fit_seconds(cli):
    cli.write_text("slow.py", SLOW_DOWNLOAD_MODEL)
    cli(f"run -m slow.py:Model {RUN_TOY}")
    (record,) = cli.read_records()
    assert record["training"]["resolved_model"] == "english-model"
    (row,) = (row for row in cli.read_results() if row["metric"] == "fit_seconds")
    assert float(row["value"]) < 1


def test_default_suite_has_pretrained_models_that_follow_the_language():
    parameters = {model.plugin: model.parameters for model in read_suite("default").models}
    assert parameters["sentence-transformer"] == {"model": "auto"}
    assert "hybrid" in parameters
    assert not parameters.keys() & {"openai", "precomputed"}


@pytest.mark.real_processes
def test_unreachable_hub_skips_a_model_unless_the_user_names_it(cli):
    pytest.importorskip("sentence_transformers")
    cli.disable_hub()
    cli.write_text("suite.toml", 'models = ["hybrid", "tfidf"]')
    cli.install_distribution("suites", source=SUITE_PLUGIN, entry_point="suites")
    assert "skipped hybrid" in cli(f"run registered {RUN_TOY}").stderr
    statuses = {record["config"]["model"]: record["status"] for record in cli.read_records()}
    assert statuses == {"hybrid": "unavailable", "tfidf": "ok"}
    report = cli.read_text("out/report.md")
    assert "Cannot download model" in report
    assert "empty-hub-cache" not in report
    assert "not reachable" in cli(f"run registered -m hybrid {RUN_TOY}", exit_code=2).stderr
