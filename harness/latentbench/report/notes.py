"""Warnings, table notes and legends."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from latentbench.data.grouping import describe_test_overlap
from latentbench.report.document import DASH, Table
from latentbench.report.formatting import join_names
from latentbench.report.leaderboard import Leaderboard
from latentbench.report.results import ExperimentResult, RunResults
from latentbench.storage.schema import TRAINING_STEP
from latentbench.utils.formatting import format_count

_MAX_ERROR_LENGTH = 300
_RANK_ORDER_NOTE = (
    "Ranks need not follow the means: a model with high variance is significantly worse than "
    "fewer others."
)


def list_warnings(results: RunResults) -> list[str]:
    """Return the warnings that apply to the whole report."""
    warnings = list(results.manifest.notes)
    if count := results.missing_trial_count:
        warnings.insert(0, f"Incomplete: {format_count(count, 'trial')} did not finish.")
    if count := results.outdated_trial_count:
        warnings.append(
            f"Omitted: {format_count(count, 'trial')} with an earlier version of a file or library "
            "than the other seeds. Run the command again."
        )
    if any(e.private_examples or any(e.private_failures.values()) for e in results.experiments):
        warnings.append("This report quotes data that is not public, because of --quote.")
    datasets = {experiment.entry.dataset for experiment in results.experiments}
    entries = [entry for entry in results.unfinished if entry.dataset not in datasets]
    unfinished = _group_values((e.dataset, e.model) for e in entries if not e.install_command)
    for dataset, models in unfinished.items():
        warnings.append(f"No result on {dataset}: {join_names(models)} did not finish.")
    return warnings + [
        f"No result on {entry.dataset}: {entry.model} is not installed ({entry.install_command})."
        for entry in entries
        if entry.install_command
    ]


def describe_omitted(results: RunResults) -> list[str]:
    """Return a note that names the rows of earlier commands, if the report omits any."""
    if not results.omitted:
        return []
    shown = {(experiment.entry.dataset, experiment.model) for experiment in results.experiments}
    pairs = (
        (e.dataset, e.model + " (earlier)" * ((e.dataset, e.model) in shown))
        for e in results.omitted
    )
    rows = (f"{join_names(models)} on {name}" for name, models in _group_values(pairs).items())
    return [
        f"This report omits rows of earlier commands: {'; '.join(rows)}. "
        "To include them, run: latentbench report DIR --all"
    ]


def describe_dataset(leaderboard: Leaderboard) -> str:
    data = leaderboard.data
    sizes = [f"{size:,} {split}" for split, size in data.sizes.items() if size]
    is_cross_validated = data.fold_count > 1
    parts = [
        f"{data.task} task",
        f"{join_names(sizes)} {data.unit}{' in the first fold' * is_cross_validated}",
        data.document_count and format_count(data.document_count, "document"),
        leaderboard.labels and format_count(len(leaderboard.labels), "label"),
        data.language not in ("", "none") and f"language {data.language.capitalize()}",
        is_cross_validated and f"{data.fold_count} folds",
        format_count(max(len(e.records) for e in leaderboard.experiments), "seed"),
    ]
    return "; ".join(str(part) for part in parts if part)


def describe_groups(experiments: Iterable[ExperimentResult]) -> list[str]:
    """Return a note that explains the groups' symbols, if any are shown."""
    groups = {experiment.group for experiment in experiments}
    sentences = ["† Trained with labels."] * any(group.uses_labels for group in groups)
    sentences += ["‡ Pretrained on other text."] * any(group.pretrained for group in groups)
    return [" ".join(sentences)] if sentences else []


def describe_checkpoints(experiments: Iterable[ExperimentResult]) -> list[str]:
    """Return a note that names the pretrained weights, for tables that omit `Cell.detail`."""
    checkpoints = [f"{e.model} is {e.checkpoint}" for e in experiments if e.checkpoint]
    return [f"Pretrained weights: {'; '.join(checkpoints)}."] if checkpoints else []


def list_legend(tables: Sequence[Table]) -> list[str]:
    """Return the explanations of the columns and symbols that occur in `tables`."""
    cells = [cell for table in tables for row in table.rows for cell in row]
    symbols = {
        "± is the half-width of a 95% interval, over seeds and over test examples or samples.": any(
            cell.interval for cell in cells
        ),
        "−/+ gives both sides of an interval that ends at the score's bound.": any(
            "/" in cell.interval for cell in cells
        ),
        "Bold marks rank 1 in a column where the tests separate any models.": any(
            cell.is_best for cell in cells
        ),
        "! marks a model that is flagged as degenerate, and not ranked.": any(
            cell.text.startswith("!") for cell in cells
        ),
        "A dash means that a value does not apply.": any(cell.text == DASH for cell in cells),
    }
    descriptions = [header.description for table in tables for header in table.headers]
    descriptions.append(" ".join(text for text, is_shown in symbols.items() if is_shown))
    return list(dict.fromkeys(filter(None, descriptions)))


def list_failures(leaderboard: Leaderboard) -> list[str]:
    lines = []
    for experiment in leaderboard.experiments:
        for record in experiment.records:
            for failure in experiment.get_failures(record):
                error = failure.message.partition("\n")[0][:_MAX_ERROR_LENGTH].rstrip(".")
                step = f"{failure.step} " if record.ok else ""
                is_kept = record.ok and failure.step == TRAINING_STEP
                verb = "skipped" if record.is_skipped else "failed"
                lines.append(
                    f"{experiment.model}, seed {record.config.seed}, {step}{verb} "
                    f"({failure.status}): {error}. {'The earlier result is shown. ' * is_kept}"
                    f"See logs/{record.config.id}.log."
                )
    return lines


def list_score_notes(experiments: Iterable[ExperimentResult], names: Iterable[str]) -> list[str]:
    """Return the distinct `Score.note` texts of the named scores."""
    pairs = product(names, experiments)
    return list(dict.fromkeys(s.note for n, e in pairs for s in e.scores.get(n, []) if s.note))


def list_summary_notes(leaderboard: Leaderboard) -> list[str]:
    notes = [
        *_iter_model_notes(leaderboard),
        *_iter_seed_notes(leaderboard),
        *_iter_run_notes(leaderboard),
    ]
    return [*describe_groups(leaderboard.experiments), *dict.fromkeys(notes)]


def _iter_model_notes(leaderboard: Leaderboard) -> Iterator[str]:
    experiments = leaderboard.experiments
    validated = (e for e in experiments if any(t.label_usage == "checkpoint" for t in e.trainings))
    if models := [experiment.model for experiment in validated]:
        yield f"Checkpoint selected on validation labels: {join_names(models)}."
    if models := [experiment.model for experiment in experiments if experiment.entry.search]:
        yield f"Parameters tuned on validation labels: {join_names(models)}."


def _iter_seed_notes(leaderboard: Leaderboard) -> Iterator[str]:
    max_seeds = max(len(experiment.trainings) for experiment in leaderboard.experiments)
    models = [e.model for e in leaderboard.experiments if e.has_single_seed]
    if models and max_seeds > 1:
        yield f"One seed only, so the interval excludes seed variance: {join_names(models)}."
    elif models:
        yield "With one seed, an interval covers only the variance over test examples or samples."
    for ranking in leaderboard.primary:
        if (ranks := [*filter(None, ranking.ranks.values())]) != sorted(ranks):
            yield _RANK_ORDER_NOTE
    for experiment in leaderboard.experiments:
        if 1 < len(experiment.trainings) < max_seeds:
            yield f"{experiment.model} has {len(experiment.trainings)} seeds."


def _iter_run_notes(leaderboard: Leaderboard) -> Iterator[str]:
    experiments = leaderboard.experiments
    commands = ((e.install_command, e.model) for e in leaderboard.unfinished if e.install_command)
    for command, models in _group_values(commands).items():
        yield f"Not installed: {join_names(models)}. Install with: {command}"
    model_notes = ((note, e.model) for e in experiments for t in e.trainings for note in t.notes)
    for note, models in _group_values(model_notes).items():
        yield f"{', '.join(models)}: {note}"
    data = leaderboard.data
    if split_notes := [*data.notes[data.reading_note_count :], *describe_test_overlap(data)]:
        yield " ".join(split_notes)
    if not leaderboard.has_uniform_hardware:
        yield "These models ran on different hardware, so their timings are not comparable."
    if models := [e.model for e in experiments if e.device != "cpu"]:
        yield f"On a GPU: {join_names(models)}. Peak memory excludes GPU memory."
    fingerprints = _group_values(
        (info.title, fingerprint)
        for experiment in experiments
        for record, fingerprint in product(experiment.records, experiment.entry.metrics)
        for name in record.metrics.get(fingerprint, {})
        if (info := experiment.score_info.get(name)) and (info.table or info.in_summary)
    )
    if titles := [title for title, values in fingerprints.items() if len(values) > 1]:
        yield f"The metric's code or parameters differ between models for {join_names(titles)}."


def _group_values(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Group the distinct (key, value) pairs by key."""
    groups: dict[str, list[str]] = {}
    for key, value in dict.fromkeys(pairs):
        groups.setdefault(key, []).append(value)
    return groups
