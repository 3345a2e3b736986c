"""Serialization of a class or object from a notebook or script as a single-file plugin."""

import dis
import hashlib
import io
import re
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from latentbench.interfaces.errors import UsageError
from latentbench.registry.secrets import redact_parameter
from latentbench.registry.source_fingerprint import OBJECT_FINGERPRINT_PREFIX

_IGNORED_ATTRIBUTES = ("__doc__", "__file__", "__firstlineno__")
_PLUGIN_TEMPLATE = """\
{prefix}{fingerprint}
import pickle
import typing

if typing.TYPE_CHECKING:  # adds the versions and sources of these modules to the fingerprint
    import {modules}

{name} = pickle.loads({content!r})
"""


def get_object_name(value: object) -> str:
    return str(getattr(value, "__name__", type(value).__name__))


def write_plugin_file(value: object, directory: Path) -> str:
    """Pickle `value` and all that it refers to into a file, and return its import string."""
    name = re.sub(r"\W", "_", get_object_name(value))
    try:
        content, fingerprint, modules = _pickle_object(value)
    except Exception as error:
        raise UsageError(f"{name} cannot be pickled for a worker process: {error}") from error
    file = directory / str(len(list(directory.iterdir()))) / f"{name}.py"
    file.parent.mkdir()
    imports = ", ".join(sorted(modules - {"__main__"} | {"sys"}))
    source = _PLUGIN_TEMPLATE.format(
        prefix=OBJECT_FINGERPRINT_PREFIX,
        fingerprint=fingerprint,
        modules=imports,
        name=name,
        content=content,
    )
    file.write_text(source, encoding="utf-8")
    return f"{file}:{name}"


class _ImportTrackingPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        elif isinstance(value, type | FunctionType):
            self.modules.add(value.__module__ or "sys")
        elif isinstance(value, CodeType):
            instructions = dis.get_instructions(value)
            self.modules |= {i.argval for i in instructions if i.opname == "IMPORT_NAME"}
        return super().reducer_override(value)


class _FingerprintPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes bytes to hash, without locations, docstrings, secrets and what varies by process."""

    def persistent_id(self, value: Any) -> object:
        if type(value) is str:
            class_ids = getattr(cloudpickle.cloudpickle, "_DYNAMIC_CLASS_TRACKER_BY_ID", {})
            # A new object, since pickle's memo would tell interned strings from others.
            return bytearray("" if value in class_ids else value, "utf-8", "surrogatepass")
        if type(value) in (set, frozenset) and all(type(item) is str for item in value):
            return sorted(value)
        if type(value) is dict:
            items = [
                (key, redact_parameter(key, item) if type(key) is type(item) is str else item)
                for key, item in value.items()
                if not (type(key) is str and key in _IGNORED_ATTRIBUTES)
            ]
            is_redacted = any(type(item) is str and item != value[key] for key, item in items)
            return items if is_redacted or len(items) < len(value) else None
        if isinstance(value, CodeType):
            instructions = [(i.opname, i.argval) for i in dis.get_instructions(value)]
            return [value.co_varnames, value.co_argcount, value.co_exceptiontable, instructions]
        return None


def _pickle_object(value: object) -> tuple[bytes, str, set[str]]:
    """Return the pickle, its fingerprint, and the modules that it imports."""
    module = sys.modules.get(getattr(value, "__module__", "__main__"))
    is_by_value = module and not PathFinder.find_spec(module.__name__.partition(".")[0])
    if is_by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler = _ImportTrackingPickler(buffer := io.BytesIO())
        pickler.dump(value)
        _FingerprintPickler(normalized := io.BytesIO()).dump(value)
    finally:
        if is_by_value:
            cloudpickle.unregister_pickle_by_value(module)
    modules = {m for m in pickler.modules if all(map(str.isidentifier, m.split(".")))}
    modules.discard(module.__name__ if module and is_by_value else "")
    return buffer.getvalue(), hashlib.sha256(normalized.getvalue()).hexdigest(), modules
