"""Untrusted files execute no code, and run directories contain no secrets."""

from pathlib import Path

import numpy as np
import pytest

MARKER_SCRIPT = "open('executed', 'w').close()\n"


class MarkerPayload:
    """Creates the file `executed` in the working directory when it is unpickled."""

    def __reduce__(self):
        return Path.touch, (Path("executed"),)


@pytest.mark.real_processes
def test_run_directory_stores_no_environment_variable_and_executes_no_code(cli):
    cli.env["SERVICE_TOKEN"] = "s3cr3t-value"
    cli("run -m models.py:LetterCountEncoder -d data.py:ToyDataset --seeds 1 --out out")
    paths = [path for path in cli.path.glob("out/**/*") if path.is_file()]
    assert paths
    assert not [path for path in paths if b"s3cr3t-value" in path.read_bytes()]

    cli.write_text("models.py", MARKER_SCRIPT)
    cli.write_text("data.py", MARKER_SCRIPT)
    for command in ("report out --out copy", "show out"):
        cli(command)
    assert not (cli.path / "executed").exists()


def test_show_suite_does_not_import_plugin_files(cli):
    cli.write_text("marker.py", MARKER_SCRIPT)
    cli.write_text("suite.toml", 'models = ["marker.py:Model"]\ndatasets = ["marker.py:Data"]')
    assert "marker.py:Model" in cli("show suite.toml").stdout
    assert not (cli.path / "executed").exists()


@pytest.mark.parametrize("array_name", ["vectors", "labels"])
def test_score_rejects_pickled_array_without_unpickling_it(cli, monkeypatch, array_name):
    arrays = {"vectors": np.ones((1, 1)), "labels": ["a"], array_name: np.array([MarkerPayload()])}
    np.savez(cli.path / "a.npz", **arrays)
    assert "a.npz" in cli("score a.npz a.npz", exit_code=2).stderr
    assert not (cli.path / "executed").exists()

    monkeypatch.chdir(cli.path)
    with np.load("a.npz", allow_pickle=True) as archive:
        archive[array_name]
    assert (cli.path / "executed").exists(), "unpickling must create the marker file"
