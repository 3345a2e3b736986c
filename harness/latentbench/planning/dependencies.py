"""Dependencies that show only at run time, recorded and checked as in a compiler's depfile."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from latentbench.interfaces.errors import UsageError
from latentbench.planning.models import ResolvedModel
from latentbench.registry import source_fingerprint
from latentbench.registry.import_spec import ImportSpec
from latentbench.registry.parameters import ParameterInfo, fingerprint_parameters
from latentbench.registry.source_fingerprint import SourceFingerprint
from latentbench.storage.migrations import compute_format_1_source_fingerprint
from latentbench.storage.schema import Dependencies, FileDependency, ModelManifest
from latentbench.utils.file_access import FileAccesses, FileSignature, get_file_signature
from latentbench.utils.hashing import hash_file, hash_json

_MODIFIED_DURING_RUN = "modified"
"""A checksum that no file has."""

logger = logging.getLogger(__name__)


def collect_dependencies(
    accesses: FileAccesses, spec: ImportSpec, excluded_paths: Sequence[Path] = ()
) -> Dependencies:
    """Hash what a plugin's process read and its fingerprint does not cover.

    Args:
        accesses: The process's file accesses.
        spec: The plugin.
        excluded_paths: Absolute paths of the plugin's path parameters and output directory.
    """
    source_files, imports = source_fingerprint.find_imports(spec)
    plugin_directory = source_fingerprint.find_plugin_directory(spec)
    excluded = {*excluded_paths, *source_files, *source_fingerprint.find_versioned_paths(imports)}
    written_directories = {Path(path).parent for path in accesses.writes}
    files, libraries = [], accesses.modules & source_fingerprint.FRAMEWORK_MODULES
    for name, read in sorted(accesses.reads.items()):
        path, signature = Path(name), get_file_signature(name)
        is_modified = signature != read.signature
        is_output = name in accesses.writes or (read.is_listing and path in written_directories)
        is_temporary = is_modified and (read.is_writable or not (signature and read.signature))
        is_metadata = any(part.endswith((".dist-info", ".egg-info")) for part in path.parts)
        is_covered = not excluded.isdisjoint([path, *path.parents])
        is_special = signature and not (path.is_dir() if read.is_listing else path.is_file())
        if is_output or is_temporary or is_metadata or is_covered or is_special:
            continue
        checksum = _MODIFIED_DURING_RUN if is_modified else _compute_checksum(path)
        relative_path = read.relative_path or os.path.relpath(path, plugin_directory)
        files.append(FileDependency(name, relative_path, bool(read.relative_path), checksum))
        if path.suffix == ".py" and signature:
            libraries |= source_fingerprint.find_imported_libraries(path) & accesses.modules
    return Dependencies(files, source_fingerprint.get_library_versions(libraries - imports))


def find_changed_dependencies(
    dependencies: Dependencies, spec: ImportSpec, source: SourceFingerprint
) -> list[str]:
    """Return the paths and library names that differ from their recorded state."""
    libraries = [
        name
        for name, version in dependencies.libraries.items()
        if version != (source.frameworks.get(name) or source_fingerprint.get_version(name))
    ]
    return [*_find_changed_files(dependencies.files, spec), *libraries]


def summarize_dependencies(dependencies: Dependencies) -> dict[str, str]:
    """Return the state of each dependency under a hash of its name, for a shareable record."""
    states = {file.relative_path: file.checksum for file in dependencies.files}
    return {
        hash_json(name)[:16]: hash_json(state)[:16]
        for name, state in (states | dependencies.libraries).items()
    }


def hash_parameters(parameters: Sequence[ParameterInfo]) -> dict[str, str]:
    """Return a hash of the content of each parameter that names a file or directory."""
    values = fingerprint_parameters(parameters)
    return {p.name: hash_json(values[p.name]) for p in parameters if values[p.name] != p.value}


def check_model_unchanged(manifest: ModelManifest, resolved_model: ResolvedModel) -> None:
    """Check that a stored model would run the user's code and files that it was trained with.

    Built-in models and library versions are exempt, so that models load across releases.

    Raises:
        UsageError: If the model's source, or a local module or file that it read, has changed.
    """
    spec = resolved_model.spec.import_spec
    changes: list[str] = []
    if source_fingerprint.is_builtin(spec):
        return
    if manifest.dependencies:
        is_same_source = manifest.user_source_fingerprint == resolved_model.source.user_digest
        changes += _find_changed_files(manifest.dependencies.files, spec)
        current = hash_parameters(resolved_model.parameters)
        changes += [
            f"the content of the parameter {name}"
            for name, checksum in manifest.parameter_checksums.items()
            if current.get(name) != checksum
        ]
    elif source_fingerprint.is_pickled_object(spec):
        logger.warning("Format 1 has no reproducible fingerprint to check %s with.", manifest.model)
        return
    else:
        stored_fingerprint = manifest.config.source_fingerprint
        is_same_source = compute_format_1_source_fingerprint(spec) == stored_fingerprint
    if changes := changes if is_same_source else ["its source code", *changes]:
        raise UsageError(
            f"{manifest.model} has changed since it was trained: {', '.join(changes)}. "
            "Restore the earlier version, or train it again with `latentbench run`."
        )


def _find_changed_files(files: Iterable[FileDependency], spec: ImportSpec) -> Iterator[str]:
    plugin_directory = source_fingerprint.find_plugin_directory(spec)
    for file in files:
        base_directory = Path.cwd() if file.is_relative_to_cwd else plugin_directory
        path = Path(os.path.normpath(base_directory / file.relative_path))
        # A file outside the plugin's directory may or may not have moved with that directory.
        is_outside = file.is_relative_to_cwd or not path.is_relative_to(plugin_directory)
        if is_outside and not path.exists():
            path = Path(file.path)
        if _compute_checksum(path) != file.checksum:
            yield str(path)


def _compute_checksum(path: Path) -> str | None:
    """Hash a file, the code of a module or the entry names of a directory. None if unreadable."""
    try:
        if path.is_dir():
            names = (entry.name for entry in path.iterdir())
            return hash_json(sorted(n for n in names if not n.startswith((".", "__pycache__"))))
        if path.suffix == ".py":
            return source_fingerprint.hash_source(path.read_bytes())
        return _hash_file_version(path, get_file_signature(path), path.stat().st_ctime_ns)
    except OSError:
        return None


@lru_cache(maxsize=4096)
def _hash_file_version(path: Path, signature: FileSignature, change_time: int) -> str:
    """Hash a large file once for all the trials that depend on it."""
    return hash_file(path)
