"""`sys.path` entries that let a plugin file import its sibling modules, and no other plugin's."""

import importlib.util
import os
import pkgutil
import sys
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from tempfile import TemporaryDirectory

from latentbench.utils.process_tree import TREE_DIRECTORY_ENV

_LOADER_TEMPLATE = """\
__file__ = {path!r}
exec(compile(__import__("pathlib").Path(__file__).read_bytes(), __file__, "exec"))
"""

_plugin_directories: list[str] = []
"""Plugin directories on `sys.path`, most recently added first."""


def add_plugin_directory(directory: Path) -> None:
    """Put `directory` on `sys.path`, after installed packages and before other plugin directories.

    Modules of other plugin directories that `directory` shadows are removed from `sys.modules`.
    """
    if str(directory) in (installed := get_installed_path()):
        return
    names = {module.name for module in pkgutil.iter_modules([str(directory)])} & set(sys.modules)
    origins = {name: _get_parent_directory(sys.modules[name].__spec__) for name in names}
    previous = [entry for entry in _plugin_directories if entry != str(directory)]
    for name in [name for name in sys.modules if origins.get(name.partition(".")[0]) in previous]:
        del sys.modules[name]
    _plugin_directories[:] = [str(directory), *previous]
    sys.path[:] = [*installed, *_plugin_directories]


def write_module_loader(module_name: str, path: Path) -> None:
    """Make the file `path` importable as `module_name` in processes that inherit `sys.path`.

    The workers of `multiprocessing` and joblib import a plugin's module to unpickle its functions.
    """
    loader = Path(_get_loader_directory().name, f"{module_name}.py")
    if not loader.exists():
        loader.write_text(_LOADER_TEMPLATE.format(path=str(path)), encoding="utf-8")
    add_plugin_directory(loader.parent)


@cache
def _get_loader_directory() -> TemporaryDirectory[str]:
    """Return a directory that is removed at exit, or by the supervisor of a killed worker."""
    return TemporaryDirectory(prefix="latentbench-", dir=os.environ.get(TREE_DIRECTORY_ENV))


def get_installed_path() -> list[str]:
    """Return `sys.path` without the plugin directories."""
    return [entry for entry in sys.path if entry not in _plugin_directories]


def find_installed_spec(module_name: str) -> ModuleSpec | None:
    """Return a top-level module's spec, or None if it is missing or in a plugin directory."""
    spec = importlib.util.find_spec(module_name)
    return None if _get_parent_directory(spec) in _plugin_directories else spec


def _get_parent_directory(spec: ModuleSpec | None) -> str | None:
    """Return the directory that contains a top-level module or package."""
    path = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    return str(Path(path).parent) if path else None
