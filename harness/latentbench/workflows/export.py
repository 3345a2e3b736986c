"""Exporting a model: retraining it on all labelled examples into a self-contained directory."""

from dataclasses import replace
from pathlib import Path

from latentbench.inference.classifier import fit_classifier
from latentbench.inference.loading import load_trained_model
from latentbench.inference.model_directory import (
    ENTRY_NAMES,
    INFO_FILE,
    write_classifier,
    write_plugin,
)
from latentbench.inference.selection import resolve_stored_model
from latentbench.inference.training import fit_model, merge_splits
from latentbench.interfaces.dataset import Corpus
from latentbench.interfaces.errors import UsageError
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader, find_data_path
from latentbench.storage.outputs import MODEL_DIRECTORY
from latentbench.storage.run_directory import RunDirectory
from latentbench.storage.schema import ModelInfo, ModelManifest
from latentbench.tasks import get_task
from latentbench.utils.atomic_files import atomic_write, inherit_read_permissions, write_text
from latentbench.workflows.model_card import CARD_FILE, render_model_card


def export_model(
    path: Path,
    requested: PluginConfig,
    output_directory: Path,
    *,
    dataset: str | None = None,
    data: PluginConfig | None = None,
    seed: int | None = None,
    device: str = "auto",
) -> None:
    """Retrain a model of the run directory at `path`, and write it to `output_directory`.

    Args:
        path: The run directory.
        requested: The model, by its name in the report or by its plugin.
        output_directory: A new or empty directory, or an earlier export, which is replaced.
        dataset: Name of the dataset in the report, if the model was trained on several.
        data: The data, if it is no longer where the run read it or was passed as an object.
        seed: Training seed.
        device: `auto`, `cpu` or `cuda`.

    Raises:
        UsageError: If no single model matches, or the data differs from the run's.
        Failure: If the model raises.
    """
    _check_replaceable(output_directory)
    directory = RunDirectory(path)
    manifest, model = resolve_stored_model(directory, requested, dataset, seed, device)
    corpus = merge_splits(_read_corpus(manifest, data))
    task = get_task(corpus)
    info = replace(ModelInfo.from_manifest(manifest), labels=list(task.count_labels(corpus.train)))
    with atomic_write(output_directory.absolute()) as staging:
        fit_model(model, corpus, info.seed, staging / MODEL_DIRECTORY)
        write_plugin(staging, info, model, manifest.list_local_files())
        with load_trained_model(staging, requested, device=device) as trained:
            if classifier := fit_classifier(directory, manifest, corpus, trained.encode):
                write_classifier(staging, classifier)
            facts = trained.describe_state()
        card = render_model_card(directory, manifest, model, corpus, staging, facts)
        write_text(staging / CARD_FILE, card)
        inherit_read_permissions(staging)  # safetensors ignores the umask, and uses mode 0600.


def _check_replaceable(directory: Path) -> None:
    """Raise `UsageError` unless `directory` is absent, empty, or only an earlier export."""
    if not directory.exists():
        return
    names = {path.name for path in directory.iterdir()} if directory.is_dir() else {""}
    if names and not (INFO_FILE in names and names <= {*ENTRY_NAMES, CARD_FILE}):
        raise UsageError(f"{directory} exists and is not an exported model. Choose another --out.")


def _has_own_source(data: PluginConfig, display_name: str) -> bool:
    """Return whether `data` is an object or a path, and not only the dataset's `display_name`."""
    try:
        return data.instance is not None or find_data_path(data) is not None
    except UsageError:
        if data.name != display_name:
            raise
        return False


def _read_corpus(manifest: ModelManifest, data: PluginConfig | None) -> Corpus:
    """Read the trial's dataset again, and check that it is what was scored."""
    if source := manifest.dataset_source:
        stored = PluginConfig(
            manifest.dataset, source.plugin, source.parameters, source.base_directory
        )
        data = (
            replace(data, parameters=source.parameters | data.parameters)
            if data and _has_own_source(data, manifest.dataset)
            else stored
        )
    elif data is None:
        raise UsageError(
            f"The run directory does not record where {manifest.dataset} is. Pass the data with "
            "-d, or with `data=` to latentbench.export."
        )
    loader, expected = DatasetLoader.from_config(data), manifest.config.data
    corpus = loader.read_corpus()
    splits = (loader.split_corpus(corpus, expected.fold_count, search) for search in (False, True))
    if not any(split.summary.checksum == expected.checksum for split in splits):
        raise UsageError(
            f"{data.name} differs from the data that {manifest.model} was scored on. Run the "
            "benchmark on it first."
        )
    return corpus
