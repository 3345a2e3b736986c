"""Checksum-verified files that a dataset downloads on first use."""

import gzip
import os
import shutil
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.hooks import PROJECT
from latentbench.utils.atomic_files import atomic_write
from latentbench.utils.hashing import hash_file

_TIMEOUT_SECONDS = (10, 30)  # To connect, and to read.
_MAX_RETRIES = 4
_BACKOFF_SECONDS = 1.0
_MAX_RETRY_AFTER_SECONDS = 60
_TRANSIENT_STATUS_CODES = (202, 408, 429, *range(500, 600))  # A 202 response has no file yet.


@dataclass(frozen=True)
class Download:
    """A file that is downloaded on first use, verified and cached.

    Args:
        name: File name in the cache directory and in `LATENTBENCH_DATA`.
        url: URL of the file, or of its download page if `by_hand` is true. Several URLs are
            tried in order.
        sha256: Accepted SHA-256 checksums in hexadecimal, one for each known version of the file.
        by_hand: If true, `url` is never requested, and the user must download the file.
    """

    name: str
    url: str | Sequence[str]
    sha256: tuple[str, ...]
    by_hand: bool = False

    def path(self) -> Path:
        """Locate and verify the file, and download it if necessary.

        The directory in the environment variable `LATENTBENCH_DATA` is searched first and is never
        written to. Otherwise the file is downloaded to the user's cache directory, unless a copy
        with an accepted checksum is already there. Server errors and dropped connections are
        retried with backoff.

        Returns:
            The path of a file whose checksum is in `sha256`.

        Raises:
            UsageError: If the download fails, if the file is missing and `by_hand` is true, or if
                the checksum of the download or of the file in `LATENTBENCH_DATA` is not accepted.
        """
        directory = os.environ.get("LATENTBENCH_DATA")
        if directory and (local_path := Path(directory, self.name)).is_file():
            if error := self._find_checksum_error(local_path):
                raise UsageError(f"{local_path} must be replaced or removed: {error}.")
            return local_path
        cache_path = user_cache_path(PROJECT) / self.name
        if not (cache_path.is_file() and hash_file(cache_path) in self.sha256):
            self._download_file(cache_path)
        return cache_path

    @staticmethod
    def paths(*files: Download) -> list[Path]:
        """Call `path` on several files, and report all missing files in one error.

        Args:
            *files: The files to locate or download.

        Returns:
            The path of each verified file, in the order of `files`.

        Raises:
            UsageError: If any file is unavailable, or has a checksum that is not accepted.
        """
        return collect_missing_files(file.path for file in files)

    def _find_checksum_error(self, path: Path) -> str | None:
        if (actual := hash_file(path)) in self.sha256:
            return None
        return f"expected SHA-256 {self.sha256[0]}, got {actual}"

    def _download_file(self, cache_path: Path) -> None:
        reasons = []
        for url in [self.url] if isinstance(self.url, str) else self.url:
            reason = "There is no direct link. Download it manually."
            if not self.by_hand:
                try:
                    return self._download_from_url(url, cache_path)
                except (OSError, EOFError, zlib.error) as error:
                    reason = f"The download failed: {_get_root_cause(error)}"
            reasons.append(f"    From {url}\n    {reason}")
        raise MissingFilesError({self.name: "\n".join(reasons)})

    def _download_from_url(self, url: str, cache_path: Path) -> None:
        with atomic_write(cache_path) as path:
            # Some servers declare a .gz file itself as gzip-encoded, so decode only on a mismatch.
            if _fetch_url(url, path, self.name) and self._find_checksum_error(path):
                _decode_gzip_file(path)
            if error := self._find_checksum_error(path):
                raise OSError(error)


class MissingFilesError(UsageError):
    """Files must be downloaded manually. `reasons` maps each file name to its sources."""

    def __init__(self, reasons: Mapping[str, str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons

    def __str__(self) -> str:
        names_by_source = defaultdict(list)
        for name, source in self.reasons.items():
            names_by_source[source].append(name)
        directory = os.environ.get("LATENTBENCH_DATA")
        paragraphs = [
            "These files are missing or corrupt.",
            *("\n".join([*names, source]) for source, names in names_by_source.items()),
            f"Save them under those names in {user_cache_path(PROJECT)}\n"
            f"or in the LATENTBENCH_DATA directory{f', {directory}' if directory else ''}.",
        ]
        return "\n\n".join(paragraphs)


def collect_missing_files[T](loaders: Iterable[Callable[[], T]]) -> list[T]:
    """Call every loader and return the results, or merge their `MissingFilesError`s into one."""
    results: list[T] = []
    reasons: dict[str, str] = {}
    for loader in loaders:
        try:
            results.append(loader())
        except MissingFilesError as error:
            reasons |= error.reasons
    if reasons:
        raise MissingFilesError(reasons)
    return results


def _get_root_cause(error: BaseException) -> BaseException:
    """Return the innermost chained exception, such as the socket error that requests wraps."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def _fetch_url(url: str, path: Path, display_name: str) -> bool:
    """Write the undecoded body of `url` to `path`, and return whether it is gzip-encoded.

    Raises:
        OSError: If the request fails after all retries.
    """
    import requests
    from urllib3 import Retry
    from urllib3.exceptions import HTTPError

    retry = Retry(
        total=_MAX_RETRIES,
        connect=1,  # An unreachable host rarely recovers within seconds.
        status_forcelist=_TRANSIENT_STATUS_CODES,
        backoff_factor=_BACKOFF_SECONDS,
        retry_after_max=_MAX_RETRY_AFTER_SECONDS,
    )
    with requests.Session() as session:
        session.headers["Accept-Encoding"] = "identity"
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        while True:
            with session.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response:
                response.raise_for_status()
                try:
                    _write_body(response, path, display_name)
                    return "gzip" in response.headers.get("content-encoding", "").lower()
                except HTTPError as error:  # The adapter retries only until the headers arrive.
                    if not retry.total:
                        raise ConnectionError(error) from error
                    retry = retry.increment("GET", url, error=error)
            retry.sleep()


def _write_body(response: Any, path: Path, display_name: str) -> None:
    """Stream the body of `response` to `path`, with a progress bar on stderr."""
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.DownloadColumn())
    with progress.Progress(*columns, console=Console(stderr=True)) as bar, path.open("wb") as file:
        task = bar.add_task(f"Downloading {display_name}", total=response.raw.length_remaining)
        for chunk in response.raw.stream(1 << 16, decode_content=False):
            bar.advance(task, file.write(chunk))


def _decode_gzip_file(path: Path) -> None:
    with atomic_write(path) as output, gzip.open(path) as source, output.open("wb") as target:
        shutil.copyfileobj(source, target)
