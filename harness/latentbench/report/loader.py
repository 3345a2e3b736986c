"""Loading and merging of run directories."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product

from latentbench.interfaces.dataset import DataSummary
from latentbench.interfaces.errors import UsageError
from latentbench.report.results import ExperimentResult, RunResults
from latentbench.storage.dependency_states import (
    has_dependency_conflict,
    select_consistent_records,
)
from latentbench.storage.run_directory import RunDirectory
from latentbench.storage.schema import (
    ExperimentEntry,
    RunManifest,
    RunSettings,
    TrialConfig,
    TrialRecord,
)
from latentbench.utils.hashing import hash_json


def load_results(
    directories: Sequence[RunDirectory],
    quote: bool = False,
    *,
    include_earlier: bool = False,
    datasets: Collection[str] | None = None,
) -> RunResults:
    """Load the experiments of each directory's latest run.

    Experiments with the same names are merged if they differ only in seeds, and renamed otherwise.

    Args:
        directories: The run directories to merge.
        quote: Whether to load excerpts of corpora that are not public.
        include_earlier: Whether to load the experiments of earlier runs too.
        datasets: Names of the datasets to load. None means all.

    Raises:
        UsageError: If a directory has no run manifest, or no trial has finished.
    """
    merger = _RunMerger(quote)
    for directory in directories:
        if not (runs := directory.load_runs()):
            raise UsageError(f"{directory.path} is not a run directory: no readable run.json.")
        if datasets is not None:
            runs = [_select_datasets(run, datasets) for run in runs]
        for index, run in enumerate(_merge_entry_metrics(runs) if include_earlier else runs[:1]):
            merger.add_run(run, directory, "earlier" if index else directory.path.resolve().name)
    results = merger.build_results()
    return replace(results, omitted=list_omitted_entries(results, directories[0]))


def list_omitted_entries(results: RunResults, directory: RunDirectory) -> list[ExperimentEntry]:
    """Return the experiments of the directory's earlier runs that have no trial in `results`."""
    shown = {trial for experiment in results.experiments for trial in experiment.entry.trials}
    entries = (entry for run in directory.load_runs()[1:] for entry in run.experiments)
    return [entry for entry in entries if shown.isdisjoint(entry.trials)]


def _select_datasets(run: RunManifest, names: Collection[str]) -> RunManifest:
    datasets = (
        [entry for entry in run.settings.datasets if entry.name in names] if run.settings else []
    )
    return replace(
        run,
        experiments=[entry for entry in run.experiments if entry.dataset in names],
        published_scores=[score for score in run.published_scores if score.dataset in names],
        claims=[claim for claim in run.claims if claim.dataset in names],
        settings=run.settings and replace(run.settings, datasets=datasets),
    )


def _merge_entry_metrics(runs: Sequence[RunManifest]) -> list[RunManifest]:
    """Give each entry the additional metrics that another run requested for the same trials."""
    entries = [entry for run in runs for entry in run.experiments]

    def merge_metrics(entry: ExperimentEntry) -> ExperimentEntry:
        same = (other.metrics for other in entries if other.trials[:1] == entry.trials[:1])
        return replace(entry, metrics=max((m for m in same if {*m} >= {*entry.metrics}), key=len))

    return [replace(run, experiments=[*map(merge_metrics, run.experiments)]) for run in runs]


def _merge_settings(manifests: Sequence[RunManifest]) -> RunSettings | None:
    """Return the first run's settings, with the datasets and metrics of all runs."""
    if not (settings := [manifest.settings for manifest in manifests if manifest.settings]):
        return None
    datasets = {entry.name: entry for s in settings for entry in s.datasets}
    metrics = {entry.fingerprint: entry for s in settings for entry in s.metrics}
    return replace(settings[0], datasets=[*datasets.values()], metrics=[*metrics.values()])


class _RunMerger:
    def __init__(self, quote: bool) -> None:
        self._quote = quote
        self._manifests: list[RunManifest] = []
        self._experiments: dict[tuple[str, str], ExperimentResult] = {}
        self._unfinished: dict[tuple[str, str], ExperimentEntry] = {}
        self._datasets, self._models = _NameDeduplicator(), _NameDeduplicator()
        self._notes: list[str] = []
        self._outdated: set[str] = set()
        self._variants: dict[tuple[str, str, str], list[list[TrialRecord]]] = {}

    def add_run(self, manifest: RunManifest, directory: RunDirectory, suffix: str) -> None:
        """Merge a run. `suffix` is appended to its names that are in use for something else."""
        self._notes += manifest.notes
        datasets: dict[str, str] = {}
        models: defaultdict[str, dict[str, str]] = defaultdict(dict)
        unfinished = []
        for entry in manifest.experiments:
            if records := list(filter(None, map(directory.load_record, entry.trials))):
                consistent = select_consistent_records(records, entry.metrics)
                self._outdated |= {r.config.id for r in records} - {r.config.id for r in consistent}
                merged = self._add_experiment(
                    ExperimentResult(entry, consistent), directory, suffix
                )
                datasets[entry.dataset] = merged.dataset
                models[entry.dataset][entry.model] = merged.model
            else:
                unfinished.append(entry)
        for entry in unfinished:
            dataset = datasets.get(entry.dataset, entry.dataset)
            self._unfinished[dataset, entry.model] = replace(entry, dataset=dataset)
        scores = [s.replace_names(datasets, models[s.dataset]) for s in manifest.published_scores]
        claims = [claim.replace_names(datasets, models[claim.dataset]) for claim in manifest.claims]
        if settings := manifest.settings:
            entries = [replace(d, name=datasets.get(d.name, d.name)) for d in settings.datasets]
            settings = replace(settings, datasets=entries)
        renamed = replace(manifest, published_scores=scores, claims=claims, settings=settings)
        self._manifests.append(renamed)

    def build_results(self) -> RunResults:
        if not self._experiments:
            raise UsageError("There is nothing to report: no trial has finished.")
        manifests, experiments = self._manifests, list(self._experiments.values())
        unfinished = [e for key, e in self._unfinished.items() if key not in self._experiments]
        merged = RunManifest(
            title=" + ".join(dict.fromkeys(manifest.title for manifest in manifests)),
            experiments=[*(experiment.entry for experiment in experiments), *unfinished],
            command="\n".join(dict.fromkeys(c for m in manifests for c in m.command.splitlines())),
            published_scores=list(dict.fromkeys(s for m in manifests for s in m.published_scores)),
            claims=list(dict.fromkeys(claim for m in manifests for claim in m.claims)),
            notes=list(dict.fromkeys(self._notes)),
            settings=_merge_settings(manifests),
        )
        requested = {trial for m in manifests for entry in m.experiments for trial in entry.trials}
        finished = {record.config.id for experiment in experiments for record in experiment.records}
        missing, outdated = requested - finished - self._outdated, self._outdated - finished
        return RunResults(merged, experiments, unfinished, len(missing), len(outdated))

    def _add_experiment(
        self, new: ExperimentResult, directory: RunDirectory, suffix: str
    ) -> ExperimentEntry:
        """Merge an experiment into the results, and return its entry with the merged names."""
        dataset = self._resolve_dataset_name(new, suffix)
        model = self._resolve_model_name(new, suffix, dataset)
        records, requested, examples = new.records, new.entry.trials, None
        failures = {}
        if self._quote:
            failed_ids = [record.config.id for record in records if record.failures]
            failures = {key: directory.load_error_details(key) for key in failed_ids}
            examples = next(filter(None, map(directory.load_examples, requested)), None)
        if existing := self._experiments.get((dataset, model)):
            successes_last = sorted([*records, *existing.records], key=lambda record: record.ok)
            records = list({record.config.id: record for record in successes_last}.values())
            examples = existing.private_examples or examples
            failures |= existing.private_failures
            requested = [*existing.entry.trials, *requested]
        records.sort(key=lambda record: record.config.seed)
        trials = list(dict.fromkeys([*(record.config.id for record in records), *requested]))
        entry = replace(new.entry, dataset=dataset, model=model, trials=trials)
        self._experiments[dataset, model] = ExperimentResult(entry, records, examples, failures)
        return entry

    def _resolve_dataset_name(self, new: ExperimentResult, suffix: str) -> str:
        original = new.entry.dataset
        name = self._datasets.get_name(original, new.data.checksum, suffix)
        if name != original:
            existing = next(e for e in self._experiments.values() if e.entry.dataset == original)
            self._notes.append(
                f"{name} is not the same data as {original}, so their models are ranked "
                f"separately: {describe_data_difference(new.data, existing.data)}."
            )
        return name

    def _resolve_model_name(self, new: ExperimentResult, suffix: str, dataset: str) -> str:
        fingerprint = hash_json([new.config.config_fingerprint, sorted(new.entry.metrics)])
        variant = self._select_variant(new, (dataset, new.model, fingerprint))
        name = self._models.get_name(new.model, f"{fingerprint}/{variant}", suffix, dataset)
        if name != new.model:
            existing = self._experiments[dataset, new.model]
            changes = _list_config_differences(new.config, existing.config)
            if set(new.entry.metrics) != set(existing.entry.metrics):
                changes.append("the metrics' code or parameters")
            if variant:
                changes.append("a module, file or library that was loaded at run time")
            note = f"On {dataset}, {name} differs from {new.model} in {'; '.join(changes)}."
            self._notes.append(note)
        return name

    def _select_variant(self, new: ExperimentResult, key: tuple[str, str, str]) -> int:
        """Add the records to the first group with compatible dependencies, and return its index."""
        variants, metrics = self._variants.setdefault(key, []), new.entry.metrics
        for index, records in enumerate(variants):
            pairs = product(records, new.records)
            if not any(has_dependency_conflict(*pair, metrics) for pair in pairs):
                records += new.records
                return index
        variants.append(list(new.records))
        return len(variants) - 1


class _NameDeduplicator:
    """Appends a suffix to a name that is in use for another fingerprint."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str, str], str] = {}
        self._counts: Counter[tuple[str, str]] = Counter()

    def get_name(self, name: str, fingerprint: str, suffix: str, scope: str = "") -> str:
        if (key := (scope, name, fingerprint)) not in self._names:
            if self._counts[scope, name]:
                name = f"{name} ({suffix})"
            self._counts[scope, name] += 1
            count = self._counts[scope, name]
            self._names[key] = name if count == 1 else f"{name} {count}"
        return self._names[key]


def describe_data_difference(new: DataSummary, old: DataSummary) -> str:
    """Describe the difference between two datasets with different checksums."""
    new_counts, old_counts = (
        {f"{split} examples": size for split, size in data.sizes.items()}
        | {"unlabelled texts": data.unlabelled_count}
        | {"labels": len(data.label_counts.get("train", ()))}
        for data in (new, old)
    )
    return _format_changes(new_counts, old_counts) or "the sizes are equal, but the contents differ"


def _list_config_differences(new: TrialConfig, old: TrialConfig) -> list[str]:
    differences = [
        f"{field} ({changes})"
        for field in ("parameters", "libraries")
        if (changes := _format_changes(getattr(new, field), getattr(old, field)))
    ]
    if new.source_fingerprint != old.source_fingerprint:
        differences.append("source code")
    differences += [
        f"{field} ({getattr(new, field)} against {getattr(old, field)})"
        for field in ("model", "revision", "device", "precision")
        if getattr(new, field) != getattr(old, field)
    ]
    if not differences and new.config_fingerprint != old.config_fingerprint:
        differences.append("the harness's code, Python's version, or a file that a parameter names")
    return differences


def _format_changes(new: Mapping[str, object], old: Mapping[str, object]) -> str:
    keys = (key for key in {**new, **old} if new.get(key) != old.get(key))
    return ", ".join(f"{k} {new.get(k, 'unset')} against {old.get(k, 'unset')}" for k in keys)
