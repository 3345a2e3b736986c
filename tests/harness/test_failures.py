"""Failing models and plugins, resource limits, signals and concurrent runs."""

import resource
import signal
import subprocess

import pytest
from polling import has_exited, wait_until

pytestmark = pytest.mark.real_processes

RUN_TOY = "run -d data.py:ToyDataset --seeds 1 --out out"
RUN_HANGING = f"{RUN_TOY} -m models.py:FailingEncoder[mode=hang]"
RUN_BLOCKING = "run -m models.py:BlockingEncoder -d data.py:ToyDataset --seeds 2 --jobs 1"

CONFLICTING_PLUGIN = """
from latentbench import hookimpl

@hookimpl
def register_models():
    return {"lsa": "conflicting:Model", "custom": "conflicting:Model"}

class Model:
    "A third-party model."
"""

PLUGIN_WITH_EXTRA = """
from pathlib import Path
from latentbench import hookimpl

@hookimpl
def register_models():
    return {"large": "optional.model:LargeModel"}

@hookimpl
def register_suites():
    return {"both": Path(__file__).with_name("both.toml")}
"""

BREAKPOINT_ENCODER = """
class BreakpointEncoder(LetterCountEncoder):
    def fit(self, data, context):
        breakpoint()
        super().fit(data, context)
"""


def restore_sigint_handler():
    """Undo the `SIG_IGN` that a test session inherits when it runs in the background."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def has_no_running_children(cli):
    return all(map(has_exited, cli.read_text("children").split()))


def test_failed_trials_are_reported_and_other_trials_complete(cli):
    expected_failures = {
        "raise": ("error", "simulated failure"),
        "segfault": ("crashed", "Segmentation fault"),
        "exit": ("crashed", "code 3"),
        "sys_exit": ("error", "SystemExit: simulated exit"),
        "allocate": ("memory", "memory limit of 0.4 GB"),
        "flood": ("error", "last line"),
        "nan": ("error", "NaN"),
        "shape": ("error", "its shape is"),
    }
    models = " ".join(f"-m models.py:FailingEncoder[mode={mode}]" for mode in expected_failures)
    command = f"{RUN_TOY} -m models.py:LetterCountEncoder {models} --memory-limit 0.4 --quote"
    cli(command, exit_code=1)
    for mode, (status, error_message) in expected_failures.items():
        (row,) = [row for row in cli.read_results() if f"mode={mode}]" in row["model"]]
        assert (row["status"], row["metric"]) == (status, "")
        assert error_message in cli.read_text("out/report.md")
    flooded_log = max((path.read_text() for path in cli.path.glob("out/logs/*")), key=len)
    assert len(flooded_log) < 2**21
    assert all(text in flooded_log for text in ("first line", "Traceback", "last line"))
    assert cli.read_scores()
    assert cli(f"{command} --dry-run").stdout.count("train ") == len(expected_failures)


def test_invalid_validation_call_fails_only_its_trial(cli):
    result = cli(f"{RUN_TOY} -m models.py:EmptyValidationGenerator -m random", exit_code=1)
    assert "at least one sample" in result.stderr
    assert cli.read_scores()


def test_merge_prefers_successful_record_of_same_trial(cli):
    command = "run -m random -d data.py:ToyDataset --seeds 1"
    cli(f"{command} --out failed --timeout 0.001", exit_code=1)
    cli(f"{command} --out passed")
    cli("report failed passed --out out")
    assert cli.read_scores() == cli.read_scores("passed")


def test_timeout_kills_trial_and_its_children(cli):
    cli(f"{RUN_HANGING} --timeout 8", exit_code=1)
    assert [row["status"] for row in cli.read_results()] == ["timeout"]
    assert has_no_running_children(cli)


def test_children_of_successful_trial_are_killed(cli):
    cli(f"{RUN_TOY} -m models.py:FailingEncoder[mode=leave_children]")
    wait_until(lambda: has_no_running_children(cli))


@pytest.mark.new_interpreters
def test_killed_run_leaves_no_process_and_no_record(cli):
    run = cli.start_process(RUN_HANGING, stderr=subprocess.DEVNULL)
    trial_pid = cli.wait_for_trial_pid(run)
    run.kill()
    run.wait()
    wait_until(lambda: has_exited(trial_pid) and has_no_running_children(cli))
    assert not cli.read_records()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_run_resumes_with_same_scores(cli, signal_number):
    cli.write_text("hold", "")
    command = f"{RUN_BLOCKING} --out out"
    run = cli.start_process(command, stderr=subprocess.PIPE, preexec_fn=restore_sigint_handler)
    trial_pid = cli.wait_for_trial_pid(run)
    run.send_signal(signal_number)
    _, stderr = run.communicate(timeout=60)
    assert run.returncode != 0
    assert signal_number == signal.SIGKILL or "latentbench report out" in stderr
    wait_until(lambda: has_exited(trial_pid))
    (cli.path / "hold").unlink()
    cli.write_text("out/outputs/.writing-partial/test.npz", "PK")
    cli(command)
    assert cli.read_text("fits.log").split() == ["0", "1", "1"]
    assert not list(cli.path.glob("out/*/.writing-*"))
    cli(f"{RUN_BLOCKING} --out uninterrupted")
    assert cli.read_scores() == cli.read_scores("uninterrupted")


def test_second_run_on_same_directory_waits_for_lock(cli):
    cli.write_text("hold", "")
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    first_run = cli.start_process(f"{RUN_BLOCKING} --out out", **streams)
    cli.wait_for_trial_pid(first_run)
    second_run = cli.start_process(f"{RUN_BLOCKING} --out out", **streams)
    assert any("Waiting" in line for line in second_run.stderr)
    (cli.path / "hold").unlink()
    first_run.communicate()
    second_run.communicate()
    assert (first_run.returncode, second_run.returncode, cli.count_fits()) == (0, 0, 2)


@pytest.mark.new_interpreters  # Workers must inherit the limit.
def test_run_resumes_after_disk_full_error(cli):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    # Language detection writes a temporary file, which would exceed the limit before the trial.
    dataset = "data.py:ToyDataset[language=english]"
    command = f"run -m models.py:LetterCountEncoder -d {dataset} --out out --seeds"
    cli(f"{command} 1")
    cli.env["PYTHONDONTWRITEBYTECODE"] = "1"  # The limit could truncate a library's .pyc file.
    run = cli.start_process(f"{command} 2", stderr=subprocess.PIPE, preexec_fn=limit_file_size)
    # At interpreter exit, NumPy 2.0 retries closing the archive that it failed to write.
    stderr = run.communicate()[1].partition("Exception ignored in: <function ZipFile")[0]
    assert (run.returncode, "Traceback" in stderr) == (2, False)
    assert "the same command resumes" in stderr
    cli(f"{command} 2")
    assert cli.read_text("fits.log").split() == ["0", "1", "1"]


def test_list_warns_about_failing_or_conflicting_plugin_and_lists_others(cli):
    cli.install_distribution("broken", source="raise ImportError('no lib')", entry_point="broken")
    cli.install_distribution("conflicting", source=CONFLICTING_PLUGIN, entry_point="conflicting")
    result = cli("list")
    assert "A third-party model. [conflicting]" in result.stdout
    assert "Latent semantic analysis" in result.stdout
    assert "broken failed to load: ImportError: no lib" in result.stderr
    assert "'lsa' of conflicting is ignored" in result.stderr


def test_model_with_missing_extra_is_skipped_in_suite_and_rejected_by_name(cli):
    cli.install_distribution("optional", source=PLUGIN_WITH_EXTRA, entry_point="optional")
    extra_metadata = 'Provides-Extra: big\nRequires-Dist: Big-Lib>=1; extra == "big"\n'
    cli.append_text("site/optional.dist-info/METADATA", extra_metadata)
    cli.write_text("site/optional/model.py", "import big_lib.layers")
    cli.write_text("site/optional/both.toml", 'seeds = 1\nmodels = ["large", "random"]')
    assert "not installed" in cli("run both -d data.py:ToyDataset --out out").stdout
    assert cli.read_scores()
    assert "pip install 'Big-Lib>=1'" in cli(f"{RUN_TOY} -m large", exit_code=2).stderr


def test_debug_runs_trial_in_cli_process_and_stores_nothing(cli):
    cli.append_text("models.py", BREAKPOINT_ENCODER)
    command = "debug -d data.py:ToyDataset -m"
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    process = cli.start_process(f"{command} models.py:BreakpointEncoder", **pipes)
    stdout, _ = process.communicate("p os.getpid(), len(data.texts)\ncontinue\n")
    assert f"({process.pid}, 72)" in stdout
    assert "validation" in stdout
    assert "simulated failure" in cli(f"{command} models.py:FailingEncoder", exit_code=1).stderr
    assert not (cli.path / "runs").exists()


def test_single_job_runs_encoders_before_generators(cli):
    encoder, generator = "models.py:LetterCountEncoder", "models.py:ConstantGenerator"
    cli.write_text("suite.toml", f'seeds = 1\nmetrics = []\nmodels = ["{generator}"]')
    stderr = cli(f"run suite.toml -m {encoder} -d data.py:ToyDataset --jobs 1").stderr
    assert stderr.index(f"started {encoder}") < stderr.index(f"started {generator}")
