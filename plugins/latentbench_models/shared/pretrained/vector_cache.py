"""A persistent cache of one vector per text, which several processes can share."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from hashlib import sha256

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

_BUSY_TIMEOUT_SECONDS = 600


class VectorCache:
    """An SQLite file in the user's cache directory. It stores hashes of the texts, not texts."""

    def __init__(self, namespace: str) -> None:
        self._name = _hash_text(namespace).hex()[:32]

    def create_lock(self) -> FileLock:
        """Return a lock that excludes other threads and processes, and ends with its process."""
        return FileLock(self._get_path("lock"))

    def get_vectors(self, texts: Iterable[str]) -> dict[str, NDArray[np.float32]]:
        """Return the vectors of those of `texts` that are cached."""
        query = "SELECT vector FROM vectors WHERE digest = ?"
        with self._open_database() as database:
            rows = ((t, database.execute(query, [_hash_text(t)]).fetchone()) for t in texts)
            return {text: np.frombuffer(row[0], np.float32) for text, row in rows if row}

    def add_vectors(self, vectors: Mapping[str, NDArray[np.float32]]) -> None:
        """Store `vectors` by text, in one transaction."""
        rows = ((_hash_text(text), vector.tobytes()) for text, vector in vectors.items())
        with self._open_database() as database:
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    def _get_path(self, extension: str) -> str:
        directory = user_cache_path("latentbench") / "embeddings"
        directory.mkdir(0o700, parents=True, exist_ok=True)
        return f"{directory / self._name}.{extension}"

    @contextmanager
    def _open_database(self) -> Iterator[sqlite3.Connection]:
        connection = sqlite3.connect(self._get_path("sqlite"), timeout=_BUSY_TIMEOUT_SECONDS)
        with closing(connection), connection:
            connection.execute("CREATE TABLE IF NOT EXISTS vectors (digest PRIMARY KEY, vector)")
            yield connection


def _hash_text(text: str) -> bytes:
    return sha256(text.encode()).digest()
