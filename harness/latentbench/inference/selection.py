"""Finding the stored trial that a user names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from latentbench.execution.model_inspection import inspect_model_in_process
from latentbench.interfaces.errors import UsageError, make_unknown_name_error
from latentbench.planning.config import PluginConfig
from latentbench.planning.dependencies import check_model_unchanged
from latentbench.planning.models import ResolvedModel
from latentbench.registry.discovery import get_registrations
from latentbench.registry.display_names import find_matching_names, normalize_name
from latentbench.registry.import_spec import ImportSpec
from latentbench.registry.parameters import restore_secrets
from latentbench.registry.secrets import redact_parameters
from latentbench.storage.run_directory import RunDirectory
from latentbench.storage.schema import ModelManifest


def resolve_stored_model(
    directory: RunDirectory,
    requested: PluginConfig | None,
    dataset: str | None,
    seed: int | None,
    device: str,
) -> tuple[ModelManifest, ResolvedModel]:
    """Return the stored trial that the arguments identify, and its plugin.

    Raises:
        UsageError: If no single trial matches, or its plugin is missing or has changed.
    """
    if requested is None:
        names = sorted({manifest.model for manifest in _list_manifests(directory)})
        raise UsageError(f"model is required for a run directory. Choose from: {', '.join(names)}.")
    inspect_requested = cache(partial(inspect_model_in_process, requested, device))

    def matches_plugin(manifest: ModelManifest) -> bool:
        """A spec constrains the parameters that it names, and an object all of them."""
        model = inspect_requested()
        values = redact_parameters({p.name: p.value for p in model.parameters})
        names = values if requested.is_object else requested.parameters
        try:
            if requested.is_object:
                check_model_unchanged(manifest, model)
        except UsageError:
            return False
        return all(manifest.parameters.get(name, values[name]) == values[name] for name in names)

    manifest = _select_manifest(directory, requested, dataset, seed, matches_plugin)
    plugin = manifest.config.model
    if plugin not in get_registrations("model"):
        if not ImportSpec.from_string(plugin).is_file:
            raise UsageError(f"The plugin that registers the model {plugin} is not installed.")
        if not ImportSpec.from_string(requested.plugin).is_file:
            raise UsageError(
                f"{requested.name} is {plugin}, which is not an installed plugin. Install it, or "
                f"name its file, as in -m path/to/{plugin}."
            )
        plugin = requested.plugin
    parameters = restore_secrets(manifest.parameters, requested.parameters, plugin)
    config = replace(requested, plugin=plugin, parameters=parameters)
    model = inspect_model_in_process(config, device, manifest.config.precision)
    check_model_unchanged(manifest, model)
    return manifest, model


def _select_manifest(
    directory: RunDirectory,
    requested: PluginConfig,
    dataset: str | None,
    seed: int | None,
    matches_plugin: Callable[[ModelManifest], bool],
) -> ModelManifest:
    """Return the one trained model that the arguments identify.

    `requested.name` may be a trial ID or an experiment's name. If it is neither, or if `requested`
    is a Python object, `matches_plugin` selects among the models of that plugin.

    Raises:
        UsageError: If no model matches, if several do, or if the only match was trained on an
            earlier version of its dataset.
    """
    manifests = _list_manifests(directory)
    if by_id := [manifest for manifest in manifests if manifest.config.id == requested.name]:
        return by_id[0]
    candidates = _filter_by_dataset(manifests, dataset)
    name, plugin_name = normalize_name(requested.name), Path(requested.plugin).name
    names = find_matching_names(requested.name, {manifest.model for manifest in candidates})
    matches = [manifest for manifest in candidates if manifest.model in names]
    if requested.is_object or not matches:
        same_plugin = [m for m in candidates if m.config.model == plugin_name]
        if not same_plugin:
            raise make_unknown_name_error("trained model", name, {m.model for m in candidates})
        exact = list(filter(matches_plugin, same_plugin))
        if not (matches := [manifest for manifest in exact if manifest.model == name] or exact):
            raise _make_error(
                f"No trained model has the code and parameters of {name}", same_plugin
            )
    if len({manifest.dataset for manifest in matches}) > 1:
        raise _make_error(f"{name} was trained on several datasets; select one with -d", matches)
    checksum = next(m for m in candidates if m.dataset == matches[0].dataset).config.data.checksum
    if not (current := [m for m in matches if m.config.data.checksum == checksum]):
        raise _make_error(f"{name} was trained on an earlier version of its dataset", matches)
    # A name means the row of the latest report that has it, and a plugin must match only one row.
    if len({m.model for m in current}) > 1 and len({_get_fingerprint(m) for m in current}) > 1:
        raise _make_error(f"{name} matches several models", current)
    trials = [m for m in current if _get_fingerprint(m) == _get_fingerprint(current[0])]
    by_seed = {manifest.config.seed: manifest for manifest in reversed(trials)}
    if seed is not None and seed not in by_seed:
        raise UsageError(f"seed must be one of {sorted(by_seed)} for {name}, got {seed}.")
    return by_seed[min(by_seed) if seed is None else seed]


def _list_manifests(directory: RunDirectory) -> list[ModelManifest]:
    """Return the trained models under their names in each run, the latest run first."""
    by_id = {manifest.config.id: manifest for manifest in directory.load_model_manifests()}
    manifests = [
        replace(by_id[trial_id], model=entry.model, dataset=entry.dataset)
        for run in directory.load_runs()
        for entry in run.experiments
        for trial_id in entry.trials
        if trial_id in by_id
    ]
    if not manifests:
        raise UsageError(f"{directory.path} is not a run directory with trained models.")
    return manifests


def _filter_by_dataset(manifests: list[ModelManifest], dataset: str | None) -> list[ModelManifest]:
    if dataset is None:
        return manifests
    if names := find_matching_names(dataset, {manifest.dataset for manifest in manifests}):
        return [manifest for manifest in manifests if manifest.dataset in names]
    raise make_unknown_name_error(
        "dataset in this run directory:", dataset, {m.dataset for m in manifests}
    )


def _get_fingerprint(manifest: ModelManifest) -> str:
    return manifest.config.config_fingerprint


def _make_error(message: str, candidates: Sequence[ModelManifest]) -> UsageError:
    by_seed = sorted(candidates, key=lambda manifest: -manifest.config.seed)
    lines = [
        f"  {m.config.id}  {m.model} on {m.dataset}, trained {m.timestamp[:19]}"
        for m in {_get_fingerprint(manifest): manifest for manifest in by_seed}.values()
    ]
    return UsageError("\n".join([f"{message}. A trial ID selects any of these:", *lines]))
