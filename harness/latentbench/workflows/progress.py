"""Progress on standard error: a bar for each trial on a terminal, and plain lines otherwise."""

import threading
import time
from typing import Self

from rich import progress as bars

from latentbench.data.grouping import describe_test_overlap
from latentbench.interfaces.dataset import DataSummary
from latentbench.planning.planner import Plan
from latentbench.planning.trials import Trial
from latentbench.runner import TrialAction
from latentbench.storage.schema import TrialRecord
from latentbench.utils.console import create_console, print_message
from latentbench.utils.formatting import strip_control_characters

_LOG_INTERVAL_SECONDS = 30
_ACTION_LABELS = {"cached": "cached", "rescore": "rescored", "train": "trained"}


class ConsoleProgress:
    """Implementation of `ProgressListener`. Use it as a context manager."""

    def __init__(self) -> None:
        self._console = create_console(stderr=True)
        self._bars = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(bar_width=20),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.fields[metrics]}", style="dim", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_interactive,
        )
        self._trial_count, self._finished_count, self._lock = 0, 0, threading.Lock()
        self._planning = self._bars.add_task("Loading models and data", total=None, metrics="")
        self._tasks: dict[Trial, tuple[bars.TaskID, float]] = {}
        self._log_times: dict[Trial, float] = {}

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.live.stop()

    def on_plan(self, plan: Plan) -> None:
        self._bars.remove_task(self._planning)
        lines = []
        for dataset in plan.datasets:
            data = dataset.summary
            lines.append(f"{dataset.name}: {data.task}; {_format_sizes(data)}.")
            notes = *data.notes, *describe_test_overlap(data), plan.notes.get(dataset.name)
            lines += [f"  {note}" for note in notes if note]
        commands = {e.entry.model: e.entry.install_command for e in plan.experiments}
        lines += [f"{m} is not installed, and is skipped: {c}" for m, c in commands.items() if c]
        for line in lines:
            print_message(self._console, line)

    def on_trials_queued(self, trial_count: int) -> None:
        self._trial_count, self._finished_count = trial_count, 0

    def on_trial_start(self, trial: Trial) -> None:
        task = self._bars.add_task(strip_control_characters(trial.title), total=None, metrics="")
        self._tasks[trial] = task, time.monotonic()
        self._log_line(trial, f"started {trial.title}")

    def on_trial_progress(self, trial: Trial, progress: float, metrics: dict[str, float]) -> None:
        values = [f"{name} {value:.3g}" for name, value in metrics.items() if name != "progress"]
        line = strip_control_characters(", ".join(values[:2]))
        # The bar stays below 100%, since encoding and scoring follow `fit`.
        self._bars.update(
            self._tasks[trial][0], total=1, completed=min(progress, 0.99), metrics=line
        )
        if time.monotonic() - self._log_times[trial] > _LOG_INTERVAL_SECONDS:
            self._log_line(trial, f"{progress:7.0%} {trial.title}  {line}")

    def on_trial_end(self, trial: Trial, record: TrialRecord, action: TrialAction) -> None:
        failure_label = "skipped" if record.is_skipped else "FAILED"
        line = f"{_ACTION_LABELS[action] if record.ok else failure_label} {trial.title}"
        if trial in self._tasks:
            task, start_time = self._tasks.pop(trial)
            self._bars.remove_task(task)
            line += f" ({time.monotonic() - start_time:.1f} s)"
        for failure in record.failures:
            line += f"; {failure.step} FAILED" if record.ok else ""
            line += f": {failure.message}"
        with self._lock:
            self._finished_count += 1
            print_message(self._console, f"[{self._finished_count}/{self._trial_count}] {line}")

    def _log_line(self, trial: Trial, line: str) -> None:
        self._log_times[trial] = time.monotonic()
        if not self._console.is_interactive:
            print_message(self._console, f"{'':{2 * len(str(self._trial_count)) + 3}} {line}")


def _format_sizes(data: DataSummary) -> str:
    counts = {
        "labels": len(data.label_counts["train"]),
        "documents": data.document_count,
        "unlabelled texts": data.unlabelled_count,
    }
    return "; ".join(
        [
            f"{data.sizes['train']:,} training, {data.sizes['validation']:,} validation and "
            f"{data.sizes['test']:,} test {data.unit}",
            *(f"{count:,} {noun}" for noun, count in counts.items() if count),
        ]
    )
