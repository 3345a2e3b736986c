"""Run directories with scores sampled around known true values, without training."""

import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from latentbench import DataSummary, Row, Score
from latentbench.metrics.conformance import Conformance
from latentbench.metrics.diversity import Diversity
from latentbench.metrics.retrieval import Retrieval
from latentbench.storage import schema
from latentbench.storage.run_directory import RunDirectory
from latentbench.utils.hashing import hash_json

SAMPLES_PER_LABEL = 200


@dataclass
class SyntheticModel:
    """True scores of a model. It encodes if it has `f_measure`, and generates if `conformance`."""

    name: str
    f_measure: float | None = None
    conformance: float | None = None
    seeds: int = 3
    seed_deviation: float = 0.002
    fit_seconds: float = 10.0
    copy_rate: float = 0.0
    processor: str = "Test CPU"
    status: str = "ok"
    config: dict = field(default_factory=dict)
    """Overrides of `TrialConfig` fields."""
    entry: dict = field(default_factory=dict)
    """Overrides of `ExperimentEntry` fields."""
    scores: dict = field(default_factory=dict)
    """Additional scores, equal for all seeds."""
    score_info: dict = field(default_factory=dict)
    costs: dict = field(default_factory=dict)


def write_run(
    path,
    models,
    *,
    dataset="toy",
    labels=("sea", "sky"),
    test_size=1000,
    has_plot_data=False,
    **manifest_fields,
):
    """Add a dataset with an experiment for each of `models` to the run directory at `path`."""
    data = summarize_data(dataset, labels, test_size)
    directory = RunDirectory(path)
    entries = manifest.experiments if (manifest := directory.load_manifest()) else []
    for model in models:
        configs = [make_config(model, seed, dataset, data) for seed in range(model.seeds)]
        for config in configs:
            directory.save_record(make_record(model, config, has_plot_data))
        fields = {"primary_scores": ["macro_f_measure", "conformance"], **model.entry}
        trials = [config.id for config in configs]
        entries.append(schema.ExperimentEntry(dataset, model.name, trials, ["metric"], **fields))
    directory.save_manifest(schema.RunManifest("synthetic", entries, **manifest_fields))
    return directory


def summarize_data(dataset, labels, test_size):
    """Return the summary of a balanced dataset, or of one with only a test split if no `labels`."""
    checksum = hash_json([dataset, labels, test_size])
    if not labels:
        return DataSummary(checksum, "unlabelled-task", {"test": test_size}, {}, 0, 0, [])
    sizes = {"train": 3 * test_size, "validation": test_size, "test": test_size}
    counts = {split: dict.fromkeys(labels, size // len(labels)) for split, size in sizes.items()}
    return DataSummary(checksum, "single-label", sizes, counts, 0, 0, [])


def make_config(model, seed, dataset, data):
    fields = {
        "model": model.name,
        "parameters": {},
        "deterministic": False,
        "pretrained": False,
        "uses_labels": model.conformance is not None,
        "revision": None,
        "source_fingerprint": "0",
        "libraries": {"numpy": "2"},
        "device": "cpu",
        "precision": "float32",
        **model.config,
    }
    fingerprint = hash_json([fields, data.checksum])
    trial_id = hash_json([fingerprint, seed])[:16]
    return schema.TrialConfig(
        trial_id, fingerprint, seed=seed, dataset=dataset, data=data, **fields
    )


def make_record(model, config, has_plot_data):
    if model.status != "ok":
        return schema.TrialRecord(config, model.status, "synthetic failure")
    rng = np.random.default_rng(
        [zlib.crc32(model.name.encode()), int(config.source_fingerprint), config.seed]
    )
    data, seed_effect = config.data, rng.normal(0, model.seed_deviation)
    labels = list(data.label_counts.get("test", ()))
    scores, score_info = dict(model.scores), dict(model.score_info)
    costs = {"fit_seconds": model.fit_seconds, **model.costs}
    costs = {name: Score(value, higher_is_better=False) for name, value in costs.items()}
    if model.f_measure is not None:
        scores |= sample_retrieval_scores(
            model.f_measure + seed_effect, labels, data.sizes["test"], rng
        )
        score_info |= Retrieval().describe_scores(data)
        costs["encode_per_second"] = Score(1e5 / model.fit_seconds)
    if model.conformance is not None:
        scores |= sample_generation_scores(
            model.conformance + seed_effect, model.copy_rate, labels, rng
        )
        infos = Conformance().describe_scores(data) | Diversity().describe_scores(data)
        score_info |= {name: replace(info, output="samples") for name, info in infos.items()}
        costs["generate_per_second"] = Score(1e4 / model.fit_seconds)
    machine = schema.MachineInfo("0", "3.14", "Linux", model.processor, 2, 8, None, 1, "2026-01-01")
    curve = [{"progress": x, "validation": x * rng.random()} for x in (0.5, 1.0) if has_plot_data]
    label_usage = "trained" if config.uses_labels else "unused"
    training = schema.TrainingInfo(machine, label_usage, costs, curve, [], SAMPLES_PER_LABEL)
    record = schema.TrialRecord(config, "ok", None, training, {"metric": scores}, score_info)
    return (
        add_plot_data(record, model, labels, rng) if has_plot_data and config.seed == 0 else record
    )


def sample_retrieval_scores(true_mean, labels, size, rng):
    strata = np.arange(size) % len(labels)
    item_effects = np.random.default_rng(0).normal(0, 0.1, size)
    items = true_mean + item_effects - item_effects.mean() + rng.normal(0, 0.02, size)
    return {
        **dict.fromkeys(("precision@0.0001", "precision@0.2", "f_measure"), Score.mean(items)),
        "macro_f_measure": Score.mean(items, strata=strata),
        **{f"f_measure[{label}]": Score.mean(items[strata == i]) for i, label in enumerate(labels)},
    }


def sample_generation_scores(true_mean, copy_rate, labels, rng):
    hits = rng.random((len(labels), SAMPLES_PER_LABEL)) < true_mean
    strata = np.repeat(range(len(labels)), SAMPLES_PER_LABEL)
    by_label = zip(labels, hits, strict=True)
    return {
        "conformance": Score.mean(hits.ravel(), strata=strata, paired=False),
        **{f"conformance[{label}]": Score.mean(items, paired=False) for label, items in by_label},
        "diversity": Score(rng.normal(0.7, 0.005)),
        "copy_rate": Score(copy_rate, higher_is_better=False),
    }


def add_plot_data(record, model, labels, rng):
    retrieval, tsne, temperatures, samples, neighbors = [], {}, [], {}, []
    if model.f_measure is not None:
        slope = 1 / len(labels) - model.f_measure
        retrieval = [
            {"fraction": x, "recall": x, "precision": model.f_measure + slope * x}
            for x in np.geomspace(0.001, 1, 12).tolist()
        ]
        for label in labels:
            points = rng.normal(rng.normal(0, 3, 2), 1, (200 // len(labels), 2))
            tsne[label] = [(x, y) for x, y in points.tolist()]
        neighbors = [[Row(f"About {label}", label) for label in labels[:3]]]
    if model.conformance is not None:
        temperatures = [
            {"temperature": t, "conformance": model.conformance - t / 9}
            | {"diversity": t / 2, "perplexity": 300 * t}
            for t in (0.5, 1.0, 1.25)
        ]
        samples = {label: [f"All about {label}"] for label in labels}
    curves = [schema.Curve("Few labels", "labels", "accuracy", [(1, 0.2), (8, 0.5)], True)]
    plots = schema.PlotData(retrieval, tsne, temperatures, curves, [(*labels[:2], 7)])
    return replace(record, plots=plots, examples=schema.Examples(samples, neighbors))
