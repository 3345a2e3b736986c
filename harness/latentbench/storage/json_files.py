"""Reading and writing versioned JSON documents."""

import base64
import json
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from latentbench.interfaces.errors import UsageError
from latentbench.storage.migrations import migrate_document, resolve_path
from latentbench.storage.schema import FORMAT_VERSION
from latentbench.utils.atomic_files import write_text

_MAX_UNPACKED_BYTES = 2**26
_DECODING_ERRORS = (ValueError, KeyError, TypeError, AttributeError, RecursionError, zlib.error)

_get_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


class CorruptFileError(UsageError):
    """The file is not a complete JSON document with a format version."""


def write_document(path: Path, document: object) -> None:
    content = _get_adapter(type(document)).dump_python(document, mode="json")
    _map_score_arrays(content, _pack_array)
    write_text(path, json.dumps({"format": FORMAT_VERSION, **content}, separators=(",", ":")))


def read_document[T](path: Path, document_type: type[T]) -> T | None:
    """Read a document of any supported format version. Return None if the file does not exist.

    Raises:
        CorruptFileError: If the file cannot be decoded.
        UsageError: If the file has a newer format, or does not match the schema.
    """
    path = resolve_path(path)
    try:
        content = json.loads(path.read_bytes())
        if (version := content.pop("format")) > FORMAT_VERSION:
            raise UsageError(
                f"{path} has format {version}, and this latentbench reads formats up to "
                f"{FORMAT_VERSION}. Upgrade latentbench."
            )
        _map_score_arrays(content, _unpack_array)
    except FileNotFoundError, NotADirectoryError:
        return None
    except _DECODING_ERRORS as error:
        raise CorruptFileError(f"{path} is corrupt: {type(error).__name__}: {error}.") from None
    try:
        migrate_document(content, document_type, version)
        document: T = _get_adapter(document_type).validate_python(content, extra="forbid")
    except ValidationError as error:
        details = f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
    except (KeyError, TypeError, AttributeError) as error:
        details = f"{type(error).__name__}: {error}"
    else:
        return document
    raise UsageError(f"{path} does not match the schema of format {version}: {details}.")


def read_cache[T](path: Path, document_type: type[T]) -> T | None:
    """Read a document that can be recomputed. Return None if it is missing or unreadable."""
    try:
        return read_document(path, document_type)
    except UsageError:
        return None


def _map_score_arrays(content: dict[str, Any], convert: Callable[[Any], Any]) -> None:
    for scores in content.get("metrics", {}).values():
        for score in scores.values():
            score |= {k: convert(score[k]) for k in ("items", "strata") if score.get(k) is not None}


def _pack_array(values: list[float]) -> str:
    """Encode as little-endian float32, zlib and Base64: a fifth of the size of JSON numbers."""
    return base64.b64encode(zlib.compress(np.array(values, "<f4").tobytes())).decode()


def _unpack_array(text: str) -> list[float]:
    stream = zlib.decompressobj()
    content = stream.decompress(base64.b64decode(text), _MAX_UNPACKED_BYTES)
    if not stream.eof:
        raise ValueError("a score's items are truncated")
    return list(np.frombuffer(content, "<f4").tolist())
