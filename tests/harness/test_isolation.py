"""The data that is reachable in a trial's process, and the imports of the parent process."""

import re
import subprocess

import pytest

pytestmark = pytest.mark.real_processes

RUN_TOY = "run -d data.py:ToyDataset --seeds 1 --out out"


@pytest.mark.parametrize(
    ("model", "uses_labels"), [("SpyEncoder", False), ("SupervisedSpyEncoder", True)]
)
def test_fit_cannot_reach_test_texts_or_undeclared_labels(cli, model, uses_labels):
    cli(f"{RUN_TOY} -m models.py:{model}")
    fit_strings = cli.read_text("fitting.txt").lower()
    encode_strings = cli.read_text("encoding.txt").lower()

    assert re.search(r"intrain\d", fit_strings)
    assert "a wave without a label" in fit_strings
    assert not re.search(r"intest\d|inreserve\d", fit_strings)
    assert ("label-sky" in fit_strings) == uses_labels
    assert uses_labels or "label-sky" not in encode_strings
    assert re.search(r"intest\d", encode_strings), "the spy must detect test texts in `encode`"


def test_record_stores_label_usage(cli):
    expected = {
        "models.py:LetterCountEncoder": "unused",
        "models.py:ValidatingEncoder": "checkpoint",
        "models.py:SupervisedSpyEncoder": "trained",
    }
    cli(f"{RUN_TOY} -m {' -m '.join(expected)}")
    label_usage = {
        record["config"]["model"]: record["training"]["label_usage"]
        for record in cli.read_records()
    }
    assert label_usage == expected


@pytest.mark.new_interpreters
@pytest.mark.parametrize("command", ["list", f"{RUN_TOY} -m dae[steps=2]"])
def test_parent_process_imports_no_framework(cli, command):
    cli.env["PYTHONPROFILEIMPORTTIME"] = "1"  # Child processes write their profiles to their logs.
    process = cli.start_process(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    stdout, import_profile = process.communicate()
    assert process.returncode == 0, import_profile[-2000:]
    assert "dae" in stdout
    imported_packages = set(re.findall(r"\| +(\w+)[\w.]*$", import_profile, re.MULTILINE))
    assert "pluggy" in imported_packages
    assert imported_packages.isdisjoint({"torch", "tensorflow", "keras"})
