"""Atomic file writes, and directory contents as dictionaries."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

TEMPORARY_PREFIX = ".writing-"


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=path.parent) as directory:
        temporary = Path(directory, path.name)
        yield temporary
        if temporary.is_dir() and path.exists():
            shutil.move(path, Path(directory, "replaced"))
        temporary.replace(path)


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically as UTF-8, without newline translation."""
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def inherit_read_permissions(directory: Path) -> None:
    """Let everyone who can read `directory` read the files under it."""
    read_bits = directory.stat().st_mode & 0o444
    for file in directory.rglob("*"):
        if file.is_file(follow_symlinks=False):
            file.chmod(file.stat().st_mode | read_bits)


def read_directory(directory: Path) -> dict[str, bytes]:
    """Return the contents of all files under `directory`, by relative path."""
    files = (file for file in directory.rglob("*") if file.is_file())
    return {str(file.relative_to(directory)): file.read_bytes() for file in files}


def write_directory(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files`, which maps relative paths to contents, under `directory`. Not atomic."""
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
