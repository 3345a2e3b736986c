"""Comparison of a run with a baseline run."""

from collections.abc import Iterator
from dataclasses import dataclass

from latentbench.report.formatting import choose_formatter, format_interval, join_names
from latentbench.report.leaderboard import Leaderboard
from latentbench.report.loader import describe_data_difference
from latentbench.report.results import ExperimentResult, RunResults
from latentbench.stats.hypothesis_tests import Estimate, compute_mean_difference
from latentbench.stats.ranking import apply_holm_correction


@dataclass(frozen=True)
class RegressionReport:
    regressions: list[str]
    unchecked_reasons: list[str]
    """Why models could not be checked. If there is any, the check has not passed."""
    notes: list[str]


@dataclass(frozen=True)
class _ScoreChange:
    current: ExperimentResult
    baseline: ExperimentResult
    score_name: str
    improvement: Estimate


def check_regressions(results: RunResults, baseline: RunResults) -> RegressionReport:
    """Test the primary and monitored scores of each experiment against the baseline's.

    Experiments are matched by dataset and model name. Holm's correction covers all tests.
    """
    report, changes = RegressionReport([], [], []), []
    unmatched = {(e.entry.dataset, e.model): e for e in results.experiments}
    unfinished = {(entry.dataset, entry.model): entry for entry in results.unfinished}
    for old in (experiment for experiment in baseline.experiments if experiment.trainings):
        key, name, reason = (old.entry.dataset, old.model), _format_name(old), ""
        new = unmatched.pop(key, None)
        if entry := unfinished.get(key):
            reason = "it is not installed" if entry.install_command else "it did not finish"
        elif new is None:
            report.notes.append(f"{name} is in the baseline, and missing from this run.")
        elif any(record.is_skipped for record in new.records):
            reason = "it could not be downloaded"
        elif failed := [f.status for record in new.records for f in record.failures]:
            report.regressions.append(f"{name} failed ({failed[0]}), but not in the baseline.")
        elif new.data.checksum != old.data.checksum:
            reason = f"the data differ ({describe_data_difference(new.data, old.data)})"
        else:
            if not (score_changes := list(_compare_scores(new, old))):
                reason = "no shared score can be tested"
            changes += score_changes
            if flags := [flag for flag in new.get_flags() if flag not in old.get_flags()]:
                report.regressions.append(f"{name} is newly flagged as {join_names(flags)}.")
        if reason:
            report.unchecked_reasons.append(f"{name} was not checked: {reason}.")
    _add_score_changes(report, changes)
    for new in unmatched.values():
        report.notes.append(f"{_format_name(new)} has no scores in the baseline.")
    if not (changes or report.regressions or report.unchecked_reasons):
        report.unchecked_reasons.append("Nothing was checked: the runs share no experiment.")
    return report


def _compare_scores(new: ExperimentResult, old: ExperimentResult) -> Iterator[_ScoreChange]:
    primary = [ranking.name for ranking in Leaderboard([old]).primary]
    monitored = [name for name, info in new.score_info.items() if info.is_monitored]
    for name in dict.fromkeys([*primary, *monitored]):
        if name in new.scores and name in old.scores:
            test = compute_mean_difference(new.get_seed_scores(name), old.get_seed_scores(name))
            if test.p_value is not None:
                yield _ScoreChange(new, old, name, test)


def _add_score_changes(report: RegressionReport, changes: list[_ScoreChange]) -> None:
    significant = apply_holm_correction(dict(enumerate(change.improvement for change in changes)))
    for index, change in enumerate(changes):
        name, is_worse = change.score_name, index in significant and change.improvement.value < 0
        new, old = (e.get_seed_scores(name).mean for e in (change.current, change.baseline))
        formatter, outcome = choose_formatter([new, old]), "shows no significant change"
        if index in significant:
            outcome = "is worse" if is_worse else "is better"
        (report.regressions if is_worse else report.notes).append(
            f"{_format_name(change.current)} {outcome}: {change.current.score_info[name].title} "
            f"went from {formatter(old)} to {formatter(new)} "
            f"(improvement {format_interval(change.improvement, formatter)})."
        )
    single_seed = (c for c in changes if c.current.has_single_seed and c.baseline.has_single_seed)
    if models := dict.fromkeys(change.current.model for change in single_seed):
        report.notes.append(
            f"Both runs have one seed of {join_names(models)}, so seed variance can be reported "
            "as a change. Use three seeds."
        )


def _format_name(experiment: ExperimentResult) -> str:
    return f"{experiment.model} on {experiment.entry.dataset}"
