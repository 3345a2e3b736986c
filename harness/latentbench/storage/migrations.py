"""Migrations from format 1. They run in memory on every read and never modify a file."""

import re
import shlex
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from latentbench.interfaces.dataset import DataSummary
from latentbench.registry.display_names import assign_display_names, normalize_name
from latentbench.registry.import_spec import ImportSpec, find_module_file
from latentbench.registry.source_fingerprint import find_imports
from latentbench.storage import schema
from latentbench.utils.hashing import hash_files, hash_json, hash_path

type Json = dict[str, Any]

_FORMAT_1_NAMES = {
    "manifest.json": "recipe.json",
    "temperature_sweep.json": "sweep.json",
    "refit_data": "lessons",
}
_FILE_SPEC = re.compile(r"[/~.]|[^\[]*(?:\.[a-z]\w*(?::\w+)?|/)(?:\[|$)|[^\[]*\[.*=")


def resolve_path(path: Path) -> Path:
    """Return `path`, or its format-1 equivalent if only that exists."""
    directory, name = (_FORMAT_1_NAMES.get(part, part) for part in (path.parent.name, path.name))
    old_path = path.parent.parent / directory / name
    return old_path if not path.exists() and old_path.exists() else path


def migrate_document(content: Json, document_type: type, version: int) -> None:
    """Convert `content` in place from format `version` to the current format."""
    if version == 1 and document_type in _MIGRATIONS:
        _MIGRATIONS[document_type](content)


def compute_format_1_source_fingerprint(spec: ImportSpec) -> str:
    """Hash the bytes of the plugin's whole package and of the local files that it imports."""
    root = None if spec.is_file else find_module_file(spec.location.partition(".")[0])
    package = hash_path(root.parent) if root and root.name == "__init__.py" else None
    return hash_json([spec.attribute, hash_files(find_imports(spec)[0]), package])


def _migrate_run_manifest(manifest: Json) -> None:
    _rename_keys(manifest, listings="experiments", published="published_scores")
    for experiment in manifest["experiments"]:
        _rename_keys(experiment, install="install_command")
        experiment["primary_scores"] = ["macro_f_measure", "conformance"]
        for result in experiment["search"]:
            _rename_keys(result, picked="selected")
    _remove_directories(manifest)


def _remove_directories(manifest: Json) -> None:
    """Replace the specs that format 1 used as names with their display names."""
    words = shlex.split(manifest["command"])
    items = [*manifest["experiments"], *manifest["published_scores"], *manifest["claims"]]
    for keys in (("dataset",), ("model", "better", "worse")):
        fields = [(item, key) for item in items for key in keys if key in item]
        names = (item[key] for item, key in fields)
        renames = assign_display_names(n for n in names if n in words or _FILE_SPEC.match(n))
        for item, key in fields:
            item[key] = renames.get(item[key], item[key])
    lines = (map(normalize_name, shlex.split(line)) for line in manifest["command"].splitlines())
    manifest["command"] = "\n".join(map(shlex.join, lines))


def _migrate_record(record: Json) -> None:
    _rename_keys(record, setup="config", cause="error_message")
    _migrate_trial_config(record["config"])
    _rename_keys(record["plots"], map="tsne")
    _migrate_examples(record["examples"])
    if record["training"]:
        _migrate_training(record["training"])
    if names := [name for scores in record["metrics"].values() for name in scores]:
        record["score_info"] = _describe_scores(names, DataSummary(**record["config"]["data"]))


def _describe_scores(names: list[str], data: DataSummary) -> Json:
    """Return the metadata of the built-in scores among `names`. Other scores have none."""
    # Imported lazily, because they load SciPy.
    from latentbench.metrics import (
        bleu,
        clustering,
        conformance,
        diversity,
        linear_probe,
        perplexity,
        realism,
        retrieval,
    )

    matches = filter(None, (re.fullmatch(r"precision@(\d[\d.]*)", name) for name in names))
    infos = retrieval.Retrieval(tuple(float(match[1]) for match in matches)).describe_scores(data)
    infos |= linear_probe.LinearProbe().describe_scores(data)
    infos |= clustering.Clustering().describe_scores(data)
    for metric in (
        conformance.Conformance(),
        diversity.Diversity(),
        perplexity.Perplexity(),
        realism.Realism(),
        bleu.Bleu(),
    ):
        infos |= {n: replace(i, output="samples") for n, i in metric.describe_scores(data).items()}
    # The harness imports no plugin, so this repeats the transformer judge's declaration.
    infos["transformer_conformance"] = replace(
        infos["conformance"],
        title="conformance (transformer judge)",
        header=("Conforms", "transformer"),
        description="",
        purpose=None,
        in_summary=False,
        in_conclusions=True,
    )
    return {name: asdict(infos[name]) for name in names if name in infos}


def _migrate_model_manifest(manifest: Json) -> None:
    _rename_keys(manifest, setup="config", stored="has_saved_state", audition="is_search_trial")
    _rename_keys(manifest, time="timestamp", column="text_column")
    _migrate_trial_config(manifest["config"])


def _migrate_trial_config(config: Json) -> None:
    _rename_keys(config, configuration="config_fingerprint", source="source_fingerprint")
    data = config["data"]
    _rename_keys(data, labels="label_counts", unlabelled="unlabelled_count")
    _rename_keys(data, test_texts_in_train="train_test_overlap_count")
    data["task"] = "single-label"
    data["sizes"] = {split: sum(counts.values()) for split, counts in data["label_counts"].items()}


def _migrate_training(training: Json) -> None:
    _rename_keys(training, labels="label_usage")
    _rename_keys(training["machine"], time="timestamp")
    for point in training["curve"]:
        _rename_keys(point, done="progress")


def _migrate_examples(examples: Json) -> None:
    _rename_keys(examples, neighbours="neighbors")


def _rename_keys(content: Json, /, **new_keys: str) -> None:
    for old_key, new_key in new_keys.items():
        content[new_key] = content.pop(old_key)


_MIGRATIONS: dict[type, Callable[[Json], None]] = {
    schema.RunManifest: _migrate_run_manifest,
    schema.TrialRecord: _migrate_record,
    schema.ModelManifest: _migrate_model_manifest,
    schema.TrainingInfo: _migrate_training,
    schema.Examples: _migrate_examples,
}
