"""Recording of the files that this process reads, with an audit hook.

Imports are covered too, because the import system opens each module's source or bytecode. Reads by
native code and by child processes raise no audit event in this process, so a file also counts as
read if the plugin's code passes it to a library as the first argument, as in `load_file(path)`.
"""

# ruff: noqa: PTH100, PTH120 (the hook runs on every `open`, and `os.path` is faster than `Path`)

import builtins
import os
import re
import site
import sys
import sysconfig
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

_SYSTEM_DIRECTORIES = (
    *("/proc", "/sys", "/dev", "/etc", "/run", "/var/run", "/var/cache", "/lib", "/lib64"),
    *("/usr/lib", "/usr/lib64", "/usr/share", "/usr/local/lib", "/usr/local/cuda"),
    *("/System", "/Library", "/private/etc", "~/Library/Caches"),
)
_CACHE_VARIABLES = (
    *("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_MODULES_CACHE", "TORCH_HOME"),
    *("SENTENCE_TRANSFORMERS_HOME", "KERAS_HOME", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"),
)
_PATH_ARGUMENT_INDEXES = {
    "open": 0,
    "import": 1,  # Only an extension module has a file name here.
    "ctypes.dlopen": 0,
    "sqlite3.connect": 0,
    "os.listdir": 0,
    "os.scandir": 0,
    "os.rename": 1,
}
_IMPORT_SYSTEM_FILES = re.compile(r"^<frozen importlib|\bpkgutil\.py$")
"""Their directory listings are searches for modules, not reads of data."""
_MONITORING_TOOL_ID = 4
"""Not one of the IDs that `sys.monitoring` assigns to debuggers, coverage tools and profilers."""

type FileSignature = tuple[int, int, int] | None
"""Size, modification time and inode, or None for a missing file."""


class FileRead(NamedTuple):
    signature: FileSignature
    """At the time of the first read."""
    relative_path: str | None
    """Set if the file was named relative to the working directory."""
    is_listing: bool
    is_writable: bool


@dataclass
class FileAccesses:
    """Absolute paths of the files that were read and written, and the loaded top-level modules."""

    reads: dict[str, FileRead] = field(default_factory=dict)
    writes: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)

    def __or__(self, later: FileAccesses) -> FileAccesses:
        reads = later.reads | self.reads
        return FileAccesses(reads, self.writes | later.writes, self.modules | later.modules)


class FileAccessRecorder:
    """Records from its creation until another recorder is created in this process.

    Files of the system, of installed packages and of caches are ignored.
    """

    _active: FileAccessRecorder | None = None

    def __init__(self, plugin_directory: Path | None = None) -> None:
        self._accesses, self._ignored = FileAccesses(), _list_ignored_prefixes()
        self._argument_reads: dict[str, FileRead] = {}
        self.set_plugin_directory(plugin_directory)
        if FileAccessRecorder._active is None:
            sys.addaudithook(_handle_audit_event)  # A hook cannot be removed.
            sys.monitoring.use_tool_id(_MONITORING_TOOL_ID, "latentbench")
            sys.monitoring.register_callback(
                _MONITORING_TOOL_ID, sys.monitoring.events.CALL, _handle_call_event
            )
        FileAccessRecorder._active = self

    def set_plugin_directory(self, directory: Path | None) -> None:
        """Record the files of `directory` even if it is inside an ignored directory."""
        self._plugin_prefix = f"{directory}{os.sep}"
        self._ignored_in_plugin = tuple(
            prefix for prefix in self._ignored if not self._plugin_prefix.startswith(prefix)
        )

    def get_accesses(self) -> FileAccesses:
        modules = {name for name in [*sys.modules] if "." not in name}
        reads = self._argument_reads | self._accesses.reads
        return FileAccesses(reads, set(self._accesses.writes), modules)

    def monitor_calls(self, code: CodeType) -> None:
        """Enable call events in `code` and its functions, if it is in the plugin's directory."""
        if code.co_filename.startswith(self._plugin_prefix) and not self._is_ignored(
            code.co_filename
        ):
            sys.monitoring.set_local_events(_MONITORING_TOOL_ID, code, sys.monitoring.events.CALL)
            for constant in code.co_consts:
                if isinstance(constant, CodeType):
                    self.monitor_calls(constant)

    def record_argument(self, name: str) -> None:
        """Record a file that was passed to a function, which may read or write it."""
        if not self._is_ignored(path := os.path.abspath(name)):
            read = _describe_read(name, is_listing=False, is_writable=True)
            self._argument_reads.setdefault(path, read)

    def record_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        name = os.fsdecode(arguments[_PATH_ARGUMENT_INDEXES[event]])
        if self._is_ignored(path := os.path.abspath(name)):
            return
        flags = arguments[2] if event == "open" else 0
        if event == "os.rename" or flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            self._accesses.writes.add(path)
            return
        is_listing = event in ("os.listdir", "os.scandir")
        # These directories also hold run directories and other unrelated files.
        shared_directories = map(os.path.abspath, ["", tempfile.gettempdir(), *sys.path])
        if path in shared_directories and not Path(path).is_file():
            return
        if os.path.dirname(path).endswith("__pycache__"):
            path, name = source_from_cache(path), source_from_cache(name)
        if path not in self._accesses.reads:
            is_writable = bool(flags & os.O_RDWR) or event == "sqlite3.connect"
            read = _describe_read(name, is_listing=is_listing, is_writable=is_writable)
            self._accesses.reads[path] = read

    def _is_ignored(self, path: str) -> bool:
        prefixes = (
            self._ignored_in_plugin if path.startswith(self._plugin_prefix) else self._ignored
        )
        return f"{path}{os.sep}".startswith(prefixes)


def _describe_read(name: str, *, is_listing: bool, is_writable: bool) -> FileRead:
    relative_path = None if Path(name).is_absolute() else os.path.relpath(name)
    return FileRead(get_file_signature(name), relative_path, is_listing, is_writable)


def get_file_signature(path: str | Path) -> FileSignature:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not (recorder := FileAccessRecorder._active):
        return
    if event in _PATH_ARGUMENT_INDEXES:
        with suppress(TypeError, ValueError, OSError):  # The argument is a descriptor or None.
            caller = sys._getframe(1).f_code.co_filename
            if not (event == "os.listdir" and _IMPORT_SYSTEM_FILES.search(caller)):
                recorder.record_event(event, arguments)
    elif event == "exec" and isinstance(arguments[0], CodeType):
        recorder.monitor_calls(arguments[0])


def _handle_call_event(code: CodeType, offset: int, function: object, argument: object) -> object:
    """Record a file argument. Other call sites are disabled, so they cost only one event."""
    is_file = isinstance(argument, str | Path) and os.path.isfile(argument)  # noqa: PTH113
    if is_file and not _is_standard_library(function) and (recorder := FileAccessRecorder._active):
        recorder.record_argument(str(argument))
        return None
    return sys.monitoring.DISABLE


def _is_standard_library(function: object) -> bool:
    """Return whether `function` is from the standard library, whose reads raise audit events."""
    owner = getattr(function, "__objclass__", function)
    package = str(getattr(owner, "__module__", "")).partition(".")[0]
    if package == "builtins":  # Also the default module of an extension's classes.
        return getattr(builtins, getattr(owner, "__name__", ""), None) is owner
    return package in sys.stdlib_module_names


@cache
def _list_ignored_prefixes() -> tuple[str, ...]:
    directories: list[str | Path] = [
        *_SYSTEM_DIRECTORIES,
        *filter(None, map(os.environ.get, _CACHE_VARIABLES)),
        *map(sysconfig.get_path, ("stdlib", "platstdlib", "scripts")),
        *(
            Path(prefix, name)
            for prefix in (sys.prefix, sys.base_prefix)
            for name in ("lib", "share")
        ),
        *(entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))),
        site.getusersitepackages(),
    ]
    paths = [Path(directory).expanduser().absolute() for directory in directories]
    prefixes = {f"{variant}{os.sep}" for path in paths for variant in (path, path.resolve())}
    tempfile.gettempdir()  # Its first call opens files, which must not happen inside the hook.
    return (*prefixes, f"{Path.home()}{os.sep}.")
