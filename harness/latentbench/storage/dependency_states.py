"""Comparison of the dependency states of records, which decides whether seeds may be averaged."""

from collections.abc import Collection, Sequence

from latentbench.storage.schema import MODEL_DEPENDENCIES, TrialRecord


def has_dependency_conflict(
    first: TrialRecord, second: TrialRecord, metrics: Collection[str]
) -> bool:
    """Return whether the model or one of `metrics` read different versions of one dependency."""
    return any(
        second.dependency_states.get(owner, {}).get(name, state) != state
        for owner in (MODEL_DEPENDENCIES, *metrics)
        for name, state in first.dependency_states.get(owner, {}).items()
    )


def select_consistent_records(
    records: Sequence[TrialRecord], metrics: Collection[str]
) -> list[TrialRecord]:
    """Return the seeds of one experiment, without those that conflict with a more recent one."""
    selected: list[TrialRecord] = []
    for record in reversed(sorted(records, key=_get_timestamp)):  # noqa: C413 (later seeds win ties)
        if not any(has_dependency_conflict(record, other, metrics) for other in selected):
            selected.append(record)
    selected_ids = {record.config.id for record in selected}
    return [record for record in records if record.config.id in selected_ids]


def _get_timestamp(record: TrialRecord) -> str:
    return record.training.machine.timestamp if record.training else ""
