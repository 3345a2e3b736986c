import csv
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import pytest
from cli_runner import CliOptions, render_placeholder, run_cli
from polling import wait_until
from preloaded_servers import DIRECTORY_ENV, install_launcher, start_servers

from latentbench.report.figures import builder
from latentbench.utils import supervisor
from latentbench.utils.plugin_path import get_installed_path

pytest.register_assert_rewrite("golden")

FAKES_DIRECTORY = Path(__file__).with_name("fakes")
SUPPORT_DIRECTORY = Path(__file__).with_name("support")

CLI_SOURCE = "import runpy; runpy.run_module('latentbench', run_name='__main__')"
PATCH_TEMPLATE = "import sys; sys.path.append({!r}); __import__('cli_runner').apply_patches({})\n"

FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(["cli_preload"])


def split_arguments(command):
    return command.split() if isinstance(command, str) else list(command)


class Workspace:
    """A working directory with a copy of the fake plugins, in which the CLI runs.

    With `in_process`, a call runs its models and metrics in the CLI's process, not in workers. With
    `uses_brief_parameters` too, models default to their `brief` parameters, and files to 2 folds.
    """

    def __init__(self, path, in_process, renders_figures):
        self.path, self.in_process, self.renders_figures = path, in_process, renders_figures
        self.uses_brief_parameters = False
        shutil.copytree(FAKES_DIRECTORY, path, dirs_exist_ok=True)
        self.env = {**os.environ, "PYTHONPATH": str(path / "site"), "WORKSPACE": str(path)}

    def __call__(self, command, exit_code=0):
        """Run `command` in a child of the fork server, and assert that it returns `exit_code`."""
        with TemporaryDirectory() as log_directory:
            arguments = split_arguments(command), self.path, self.env, get_installed_path()
            options = CliOptions(self.in_process, self.renders_figures, self.uses_brief_parameters)
            process = FORK_SERVER.Process(target=run_cli, args=[*arguments, options, log_directory])
            process.start()
            process.join()
            stdout, stderr = (Path(log_directory, fd).read_text(encoding="utf-8") for fd in "12")
        assert process.exitcode == exit_code, stdout + stderr
        return subprocess.CompletedProcess(command, exit_code, stdout, stderr)

    def start_process(self, command, **popen_options):
        """Start `command` in a new interpreter with real worker processes, and do not wait."""
        python = self.create_python_command(CLI_SOURCE)
        arguments = [*python, *split_arguments(command)]
        return subprocess.Popen(arguments, cwd=self.path, env=self.env, text=True, **popen_options)

    def run_python(self, source, *arguments):
        """Run `source` in a new interpreter, and return its stdout."""
        command = [*self.create_python_command(source), *arguments]
        return subprocess.check_output(command, cwd=self.path, env=self.env, text=True)

    def create_python_command(self, source):
        if DIRECTORY_ENV in self.env:
            source = PATCH_TEMPLATE.format(str(SUPPORT_DIRECTORY), self.renders_figures) + source
        return [sys.executable, "-c", source]

    def disable_hub(self):
        """Make pretrained models unavailable, so that the default suite skips them."""
        self.env |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(self.path / "empty-hub-cache")}
        self.env.pop(DIRECTORY_ENV, None)  # huggingface_hub reads these variables at import.

    def wait_for_trial_pid(self, process):
        """Wait until a fake model started by `process` has written its PID, and return it."""
        path = self.path / "pid"
        wait_until(lambda: process.poll() is not None or (path.exists() and path.read_text()))
        return int(path.read_text())

    def write_text(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text, encoding="utf-8")

    def append_text(self, name, text):
        self.write_text(name, self.read_text(name) + text)

    def read_text(self, name):
        return (self.path / name).read_text(encoding="utf-8")

    def install_distribution(self, name, version="1.0", source="", entry_point=None):
        """Write a single-module distribution to the workspace's `PYTHONPATH`."""
        self.write_text(f"site/{name}/__init__.py", source)
        dist_info = f"site/{name}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        self.write_text(f"{dist_info}/METADATA", metadata)
        self.write_text(f"{dist_info}/top_level.txt", name)
        if entry_point:
            entry_points = f"[latentbench]\n{name} = {entry_point}\n"
            self.write_text(f"{dist_info}/entry_points.txt", entry_points)

    def count_fits(self):
        """Return the number of `fit` calls that the fake encoders have logged."""
        return len(self.read_text("fits.log").split()) if (self.path / "fits.log").exists() else 0

    def read_results(self, run_directory="out"):
        with (self.path / run_directory / "results.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def read_scores(self, run_directory="out"):
        """Return the scores by (model, seed, metric), without the costs."""
        cost_suffixes = ("_seconds", "_per_second", "_mb", "_ms", "dimensions")
        return {
            (row["model"], row["seed"], row["metric"]): float(row["value"])
            for row in self.read_results(run_directory)
            if row["value"] and not row["metric"].endswith(cost_suffixes)
        }

    def read_records(self, run_directory="out"):
        paths = (self.path / run_directory / "records").glob("*.json")
        return [json.loads(path.read_text()) for path in paths]


def create_workspace(request, path):
    get_marker = request.node.get_closest_marker
    workspace = Workspace(path, not get_marker("real_processes"), bool(get_marker("figures")))
    if get_marker("new_interpreters"):
        workspace.env.pop(DIRECTORY_ENV, None)
    return workspace


@pytest.fixture(scope="session", autouse=True)
def preloaded_servers():
    if not supervisor.CAN_FORK:
        yield
        return
    install_launcher()
    with start_servers() as directory, mock.patch.dict(os.environ, {DIRECTORY_ENV: directory}):
        yield


@pytest.fixture(autouse=True)
def process_state(request, monkeypatch):
    """Apply the markers to this process, and restore the variables that a loaded model sets."""
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr(builder, "render_figure", render_placeholder)
    with mock.patch.dict(os.environ):
        if request.node.get_closest_marker("new_interpreters"):
            os.environ.pop(DIRECTORY_ENV, None)
        yield


@pytest.fixture
def cli(request, tmp_path):
    return create_workspace(request, tmp_path)


@pytest.fixture(scope="module")
def shared_cli(request, tmp_path_factory):
    return create_workspace(request, tmp_path_factory.mktemp("shared"))


@pytest.fixture
def corpora():
    if not os.environ.get("LATENTBENCH_DATA"):
        pytest.skip("LATENTBENCH_DATA is not set to a directory of corpora")
