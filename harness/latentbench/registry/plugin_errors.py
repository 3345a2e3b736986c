"""Error messages for plugins that fail to load."""

import importlib
import shlex
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.hooks import PROJECT

_LOADER_PREFIXES = ("<", f"{Path(__file__).parents[1]}/", f"{Path(importlib.__file__).parent}/")
"""File name prefixes of the stack frames that precede a plugin's own."""


@contextmanager
def wrap_plugin_errors(message: str) -> Iterator[None]:
    """Convert any exception to a `UsageError` that starts with `message`."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{message}: {format_error_location(error)}") from error


def format_error_location(error: Exception) -> str:
    """Format the error with the last line that ran in the plugin's entry file."""
    frames = traceback.extract_tb(error.__traceback__)
    frames[:] = [frame for frame in frames if not frame.filename.startswith(_LOADER_PREFIXES)]
    lines = [
        f" ({f.filename}, line {f.lineno})" for f in frames if f.filename == frames[0].filename
    ]
    return f"{type(error).__name__}: {error}{lines[-1] if lines else ''}"


def get_install_command(module_name: str, package: str = PROJECT) -> str | None:
    """Return the pip command for the packages of the smallest extra that provides the module.

    The extras of `package` are searched before those of latentbench. The command never names
    either of them, because a package index may hold another project under that name.
    """
    requested = canonicalize_name(module_name.partition(".")[0])
    for owner in dict.fromkeys([package, PROJECT]):
        extras = metadata.metadata(owner).get_all("Provides-Extra") or []
        groups = [_get_extra_requirements(owner, extra) for extra in extras]
        if matches := [group for group in groups if requested in group]:
            return shlex.join(["pip", "install", *min(matches, key=len).values()])
    return None


def _get_extra_requirements(package: str, extra: str) -> dict[str, str]:
    """Return the third-party requirements that `extra` adds, without markers, by package name."""
    requirements: dict[str, str] = {}
    for requirement in map(Requirement, metadata.requires(package) or []):
        marker, requirement.marker = requirement.marker, None
        is_added = (
            marker and marker.evaluate({"extra": extra}) and not marker.evaluate({"extra": ""})
        )
        name = canonicalize_name(requirement.name)
        if is_added and name not in (canonicalize_name(package), PROJECT):
            requirements[name] = str(requirement)
    return requirements
