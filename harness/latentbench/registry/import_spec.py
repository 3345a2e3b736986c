"""Import strings: `package.module:Class` or `/path/to/file.py:Class`."""

import ast
import importlib
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from latentbench.interfaces.errors import make_unknown_name_error
from latentbench.utils import plugin_path
from latentbench.utils.hashing import hash_file, hash_json


@dataclass(frozen=True)
class ImportSpec:
    location: str
    """A module name, or the path of a Python file."""
    attribute: str

    @classmethod
    def from_string(cls, import_string: str) -> ImportSpec:
        location, _, attribute = import_string.rpartition(":")
        return cls(location, attribute)

    @property
    def is_file(self) -> bool:
        return self.location.endswith(".py")

    def load(self) -> Any:
        """Import the module or execute the file, and return the attribute."""
        if self.is_file:
            path = Path(self.location)
            plugin_path.write_module_loader(_get_module_name(path), path)
            plugin_path.add_plugin_directory(path.parent)
            module = _execute_file(path, hash_file(path))
        else:
            module = importlib.import_module(self.location)
        if not hasattr(module, self.attribute):
            names = [k for k, v in vars(module).items() if callable(v) or hasattr(v, "fit")]
            raise make_unknown_name_error(f"class in {self.location}:", self.attribute, names)
        return getattr(module, self.attribute)

    def find_source_file(self) -> Path | None:
        return Path(self.location) if self.is_file else find_module_file(self.location)

    def parse_classes(self) -> dict[str, ast.ClassDef]:
        """Return the module's top-level class definitions, without executing it."""
        body = ast.parse(path.read_bytes()).body if (path := self.find_source_file()) else []
        return {node.name: node for node in body if isinstance(node, ast.ClassDef)}


def find_module_file(module_name: str, search_directory: Path | None = None) -> Path | None:
    """Locate a module's source file without importing the module or its parents."""
    top_level, *rest = module_name.split(".")
    spec = plugin_path.find_installed_spec(top_level)
    if spec is None:
        stems = [search_directory.joinpath(top_level, *rest)] if search_directory else []
    elif spec.submodule_search_locations:
        stems = [Path(directory, *rest) for directory in spec.submodule_search_locations]
    else:
        stems = [Path(spec.origin).with_suffix("")] if spec.origin and not rest else []
    paths = (path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")))
    return next((path for path in paths if path.is_file()), None)


def _get_module_name(path: Path) -> str:
    return f"_plugin_{hash_json(str(path))[:8]}"


@cache
def _execute_file(path: Path, checksum: str) -> ModuleType:
    """Execute a file once for each `checksum`, bypassing bytecode caches, which can be stale."""
    module = ModuleType(_get_module_name(path))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
