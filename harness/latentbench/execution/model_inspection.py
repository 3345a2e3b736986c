"""Reading model metadata in a short-lived process, so that the parent imports no framework."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from io import BytesIO
from typing import NamedTuple

from latentbench.execution.preloading import has_environment_writes, select_preloaded_modules
from latentbench.interfaces.errors import Failure, UsageError
from latentbench.interfaces.framework import Placement
from latentbench.interfaces.hooks import PROJECT
from latentbench.interfaces.metric import OutputKind
from latentbench.planning.config import PluginConfig
from latentbench.planning.dependencies import collect_dependencies, find_changed_dependencies
from latentbench.planning.models import (
    InspectedModel,
    ModelMetadata,
    ResolvedModel,
    UnavailableModel,
)
from latentbench.planning.trials import PROTOCOL_VERSION
from latentbench.registry.discovery import get_registrations, resolve_import_spec
from latentbench.registry.model_factory import ModelSpec, create_model, load_framework
from latentbench.registry.parameters import get_parameters, get_revision, get_secrets
from latentbench.registry.plugin_errors import (
    format_error_location,
    get_install_command,
    wrap_plugin_errors,
)
from latentbench.registry.secrets import find_secrets, remove_secrets
from latentbench.registry.source_fingerprint import (
    SourceFingerprint,
    find_plugin_directory,
    fingerprint_source,
)
from latentbench.storage.json_files import read_cache
from latentbench.storage.run_directory import RunDirectory
from latentbench.utils.child_process import ChildProcess, ProcessOptions
from latentbench.utils.file_access import FileAccesses, FileAccessRecorder
from latentbench.utils.fork_server import ForkServerPool
from latentbench.utils.hardware import get_machine_signature
from latentbench.utils.hashing import hash_json

_TIMEOUT_SECONDS = 1800
_OUTPUT_METHODS: dict[OutputKind, str] = {"vectors": "encode", "samples": "generate"}


class InspectionOptions(NamedTuple):
    device: str = "auto"
    precision: str = "auto"
    include_revision: bool = False
    """Whether to call the model's `revision`, which may use the network."""

    def get_cache_key(self, spec: ModelSpec, source: SourceFingerprint) -> str:
        overrides, machine = repr(sorted(spec.overrides.items())), get_machine_signature()
        inputs = [PROTOCOL_VERSION, self, overrides, source.digest, source.libraries, machine]
        return hash_json([*inputs, spec.keras_backend])[:16]


@dataclass(frozen=True)
class _MissingModule:
    name: str


def inspect_model(
    config: PluginConfig,
    device: str = "auto",
    precision: str = "auto",
    fork_servers: ForkServerPool | None = None,
) -> ResolvedModel:
    (model,) = inspect_models([config], InspectionOptions(device, precision), None, fork_servers)
    assert isinstance(model, ResolvedModel)
    return model


def inspect_model_in_process(
    config: PluginConfig, device: str = "auto", precision: str = "auto"
) -> ResolvedModel:
    """Like `inspect_model`, for a model that will run in this process anyway."""
    spec, source = _create_spec(config, device)
    with wrap_plugin_errors(f"The model {spec.name} could not be loaded"):
        try:
            visible_spec = replace(spec, hides_gpus=False)  # The caller keeps its own GPUs.
            metadata = _read_metadata(visible_spec, InspectionOptions(device, precision))
        except ModuleNotFoundError as error:
            _handle_missing_module(config, str(error.name))
            raise
    return ResolvedModel(**vars(metadata), spec=spec, source=source)


def inspect_models(
    configs: Sequence[PluginConfig],
    options: InspectionOptions,
    cache: RunDirectory | None = None,
    fork_servers: ForkServerPool | None = None,
) -> list[InspectedModel]:
    """Resolve `configs` in order, in one process for all models that import the same libraries."""
    specs = [_create_spec(config, options.device) for config in configs]
    models: list[InspectedModel] = []
    inspectors: dict[object, _ModelInspector] = {}
    with ExitStack() as stack:
        for config, (spec, source) in zip(configs, specs, strict=True):
            key = options.get_cache_key(spec, source)
            cached = cache and read_cache(cache.get_metadata_cache_path(key), ModelMetadata)
            if cached and find_changed_dependencies(cached.dependencies, spec.import_spec, source):
                cached = None
            modules = select_preloaded_modules(spec, source)
            group = spec.import_spec if spec.sets_environment else modules
            if not cached and group not in inspectors:
                process_options = ProcessOptions(
                    _TIMEOUT_SECONDS, fork_servers=fork_servers, preloaded_modules=modules
                )
                process = ChildProcess(_ModelInspector, None, BytesIO(), process_options)
                inspectors[group] = stack.enter_context(process)
            result = cached or _request_metadata(inspectors[group], spec, options)
            if isinstance(result, _MissingModule):
                models.append(_handle_missing_module(config, result.name))
            else:
                models.append(ResolvedModel(**vars(result), spec=spec, source=source))
    if options.device == "cuda" and not any(spec.framework for spec, _ in specs):
        raise UsageError("device is 'cuda', but none of the models can run on a GPU.")
    return models


def _create_spec(config: PluginConfig, device: str) -> tuple[ModelSpec, SourceFingerprint]:
    import_spec = resolve_import_spec("model", config.plugin, config.base_directory)
    source = fingerprint_source(import_spec)
    modules = (module for module in get_registrations("framework") if module in source.imports)
    framework = next((resolve_import_spec("framework", module) for module in modules), None)
    spec = ModelSpec(
        config.plugin,
        import_spec,
        config.parameters,
        config.base_directory,
        framework,
        sets_environment=has_environment_writes(import_spec),
        hides_gpus=device == "cpu",
        is_optional=config.is_optional,
        keras_backend=os.environ.get("KERAS_BACKEND") if "keras" in source.imports else None,
    )
    return spec, source


def _handle_missing_module(config: PluginConfig, module_name: str) -> UnavailableModel:
    registration = get_registrations("model").get(config.plugin)
    command = get_install_command(module_name, registration.package if registration else PROJECT)
    if command and config.is_optional:
        return UnavailableModel(command)
    message = f"The model {config.plugin} needs the module {module_name}, which is not installed."
    raise UsageError(f"{message} Install it with: {command}" if command else message)


def _request_metadata(
    inspector: _ModelInspector, spec: ModelSpec, options: InspectionOptions
) -> ModelMetadata | _MissingModule:
    try:
        result = inspector.inspect_model(spec, options)
    except Failure as failure:
        cause = remove_secrets(failure.cause, find_secrets(spec.overrides))
        raise UsageError(f"The model {spec.name} could not be loaded: {cause}") from None
    if isinstance(result, UsageError):
        raise UsageError(remove_secrets(str(result), find_secrets(spec.overrides)))
    if isinstance(result, _MissingModule):
        return result
    dependencies = collect_dependencies(inspector.get_file_accesses(), spec.import_spec)
    return replace(result, dependencies=dependencies)


class _ModelInspector:
    def __init__(self, callbacks: object) -> None:
        # One recorder covers all models, since a module that two of them import is read only once.
        self._recorder = FileAccessRecorder()

    def get_file_accesses(self) -> FileAccesses:
        return self._recorder.get_accesses()

    def inspect_model(
        self, spec: ModelSpec, options: InspectionOptions
    ) -> ModelMetadata | _MissingModule | UsageError:
        self._recorder.set_plugin_directory(find_plugin_directory(spec.import_spec))
        try:
            return _read_metadata(spec, options)
        except UsageError as error:
            return error
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and error.name:
                return _MissingModule(error.name)
            raise UsageError(format_error_location(error)) from error


def _read_revision(model: object, is_optional: bool) -> str | None:
    try:
        return get_revision(model)
    except UsageError:
        if not is_optional:
            raise
        return "unavailable"  # The trial's download then fails, and records the cause.


def _read_metadata(spec: ModelSpec, options: InspectionOptions) -> ModelMetadata:
    framework = load_framework(spec)
    model = create_model(spec)

    def has_attribute(name: str) -> bool:
        return bool(getattr(model, name, False))

    if has_attribute("generate") and not has_attribute("uses_labels"):
        raise UsageError(f"{spec.name} has `generate`, so it must set `uses_labels = True`.")
    placement = framework.place(options.device) if framework else Placement()
    if not has_attribute("mixed_precision"):
        placement = replace(placement, precision="float32")
    elif options.precision != "auto":
        placement = replace(placement, precision=options.precision)
    return ModelMetadata(
        doc=type(model).__doc__ or "",
        parameters=get_parameters(model),
        secrets=get_secrets(model),
        brief=dict(getattr(model, "brief", {})),
        outputs=[kind for kind, method in _OUTPUT_METHODS.items() if has_attribute(method)],
        is_storable=has_attribute("save") and has_attribute("load"),
        uses_labels=has_attribute("uses_labels"),
        uses_pairs=has_attribute("uses_pairs"),
        deterministic=has_attribute("deterministic"),
        pretrained=has_attribute("pretrained"),
        revision=_read_revision(model, spec.is_optional) if options.include_revision else None,
        placement=placement,
    )
