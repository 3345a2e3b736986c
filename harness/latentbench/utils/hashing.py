"""SHA-256 hex digests for fingerprints, checksums and cache keys."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path


def hash_json(value: object) -> str:
    """Hash the canonical JSON serialization of `value`."""
    canonical = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(canonical.encode()).hexdigest()


def hash_file(path: Path) -> str:
    """Hash the contents of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(files: Iterable[Path]) -> str:
    """Hash the contents of `files` in path order. The paths themselves are not hashed."""
    return hash_json([hash_file(file) for file in sorted(files)])


def hash_path(path: Path) -> str:
    """Hash a file, or a directory's file names and contents except hidden files and bytecode."""
    if path.is_file():
        return hash_file(path)
    names = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
    return hash_json(
        {
            name.as_posix(): hash_file(path / name)
            for name in names
            if not any(part.startswith(".") or part == "__pycache__" for part in name.parts)
        }
    )
