"""The `new` command."""

import re
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
from install import install_package

from latentbench.utils.atomic_files import read_directory

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "plugins/example"


def test_example_plugin_equals_scaffold_output(cli):
    cli("new example")
    files = read_directory(EXAMPLE_DIRECTORY)
    expected = {name: content for name, content in files.items() if "cache" not in name}
    actual = read_directory(cli.path / "example")
    # The example installs latentbench from this repository, by a relative path.
    source = re.search(rb"LATENTBENCH_SOURCE:(.*)}", actual["tox.ini"])[1]
    assert re.match(rb"(git\+)?file://", source)
    actual["tox.ini"] = actual["tox.ini"].replace(source, b"{tox_root}/../..")
    assert actual == expected
    project = tomllib.loads(actual["pyproject.toml"].decode())["project"]
    assert (project["dependencies"], project["license"]) == (["numpy", "scikit-learn"], "MIT")


def test_scaffolded_package_installs_runs_and_passes_its_tests(cli):
    cli("new example")
    package_directory = cli.path / "example"
    install_package(cli, package_directory)
    assert "[latentbench-example]" in cli("list").stdout
    cli("run -m example[dimensions=5] -d data.py:ToyDataset --seeds 1 --out out")
    assert cli.read_scores()["example[dimensions=5]", "0", "precision@0.0001"] > 0.9
    command = [sys.executable, "-m", "pytest"]
    assert b"7 passed" in subprocess.check_output(command, cwd=package_directory, env=cli.env)


@pytest.mark.parametrize("template", ["torch", "tensorflow", "generator"])
def test_template_passes_conformance_checks(cli, template):
    if template == "tensorflow" and not find_spec(template):
        pytest.skip("requires the extra `tensorflow`")
    cli(f"new My-{template} --template {template}")
    install_package(cli, cli.path / f"My-{template}")
    assert "passed  saves and loads" in cli(f"check My-{template}").stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("../up", "name must start with a letter"),
        ("lsa", "'lsa' is already registered"),
        ("existing", "'existing' already exists"),
    ],
)
def test_new_rejects_invalid_or_used_name(cli, name, message):
    cli.write_text("existing/file.txt", "user content")
    assert message in cli(f"new {name}", exit_code=2).stderr
    assert read_directory(cli.path / "existing") == {"file.txt": b"user content"}
