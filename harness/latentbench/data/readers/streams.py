"""Byte and text streams of files, which may be compressed, and extraction of ZIP archives."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from latentbench.data.readers import limits
from latentbench.interfaces.errors import UsageError

HEAD_LENGTH = 1 << 20
ZIP_SIGNATURE = b"PK\x03\x04"
DECOMPRESSION_ERRORS = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error)

_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz")
_DOCUMENT_MEMBERS = {"xl/workbook.xml", "[content_types].xml", "mimetype", "index/document.iwa"}
"""Members that mark a ZIP file as an office document, not an archive of data files."""
_BLOCK_SIZE = 1 << 16
_SAMPLE_BLOCK_COUNT = 4
_ASCII_ESCAPE_ENCODINGS = ("hz", "utf-7")
"""Encodings that would reinterpret valid ASCII, such as `~{`."""


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file, and decompress it if it starts with the signature of gzip, bzip2 or xz."""
    with path.open("rb") as file:
        start = file.read(8)
    opener = next((f for signature, f in _OPENERS.items() if start.startswith(signature)), open)
    stream: IO[bytes] = opener(path, "rb")
    return stream


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix before any compression suffix: `.csv` for `a.csv.gz`."""
    is_compressed = path.suffix.lower() in _COMPRESSION_SUFFIXES
    return Path(path.stem if is_compressed else path.name).suffix.lower()


def measure_size(path: Path) -> int:
    """Return the uncompressed size. Decompression stops just above the size limit."""
    with open_bytes(path) as stream:
        if isinstance(stream, io.BufferedReader):
            return path.stat().st_size
        return stream.seek(limits.BYTES.maximum + 1)


@contextmanager
def extract_archive(path: Path) -> Iterator[Path]:
    """Yield a temporary directory with the members of a ZIP archive, or else `path` itself."""
    if not (path.is_file() and zipfile.is_zipfile(path)):
        yield path
        return
    with TemporaryDirectory() as parent:
        directory = Path(parent, path.name)
        try:
            with zipfile.ZipFile(path) as archive:
                is_document = not _DOCUMENT_MEMBERS.isdisjoint(map(str.lower, archive.namelist()))
                if not is_document:
                    limits.ROWS.check_size(len(archive.infolist()), path.name)
                    limits.BYTES.check_size(sum(m.file_size for m in archive.infolist()), path.name)
                    directory.mkdir()
                    archive.extractall(directory)
        except (zipfile.BadZipFile, RuntimeError, *DECOMPRESSION_ERRORS) as error:
            raise UsageError(f"{path.name} is not a readable ZIP archive: {error}") from None
        yield path if is_document else directory


@dataclass(frozen=True)
class TextFile:
    """A text file that can be read repeatedly, in bounded memory."""

    path: Path
    encoding: str
    is_ascii: bool = False

    @classmethod
    def from_path(cls, path: Path, encoding: str | None) -> TextFile:
        """Return the file with `encoding`, or with the encoding that chardet detects."""
        if encoding is not None:
            return cls(path, encoding.lower())
        import chardet

        sample = _sample_bytes(path)
        encoding = chardet.detect(
            sample,
            max_bytes=_BLOCK_SIZE * _SAMPLE_BLOCK_COUNT,
            prefer_superset=True,
            exclude_encodings=_ASCII_ESCAPE_ENCODINGS,
        )["encoding"]
        if encoding is None:
            raise make_binary_file_error(path)
        if not encoding.lower().startswith("utf"):
            _reject_damaged_utf8(path, sample)
        return cls(path, encoding.lower(), sample.isascii())

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def head(self) -> str:
        """The first lines, from which the format is detected."""
        with self.open_text() as stream:
            return (stream.read(HEAD_LENGTH) + stream.readline(HEAD_LENGTH)).removeprefix("\ufeff")

    @cached_property
    def head_lines(self) -> list[str]:
        """The non-blank lines of `head`, without their endings."""
        return [line for line in self.head.replace("\r", "\n").split("\n") if line.strip()]

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """Open the file without translating line endings, and report invalid bytes by line."""
        try:
            with io.TextIOWrapper(open_bytes(self.path), self.encoding, newline="") as stream:
                yield stream
        except UnicodeError:
            raise _make_decoding_error(self.path, self.encoding) from None

    def iter_lines(self) -> Iterator[str]:
        """Yield the lines with their endings, without a leading byte order mark."""
        with self.open_text() as stream:
            if first_line := stream.readline().removeprefix("\ufeff"):
                yield first_line
            yield from stream


def make_binary_file_error(path: Path) -> UsageError:
    return UsageError(
        f"{path.name} is not text, Parquet, Arrow, xlsx or an intact ZIP or gzip file. Convert it. "
        "If it is text, set the encoding option, as in [encoding=utf-8]."
    )


def _sample_bytes(path: Path) -> bytes:
    """Return the first block and the next blocks that are not ASCII, which show the encoding."""
    with open_bytes(path) as stream:
        blocks = iter(partial(stream.read, _BLOCK_SIZE), b"")
        first_block = next(blocks, b"")
        others = (block for block in blocks if not block.isascii())
        return first_block + b"".join(islice(others, _SAMPLE_BLOCK_COUNT))


def _reject_damaged_utf8(path: Path, sample: bytes) -> None:
    """Raise `UsageError` for UTF-8 with a few invalid bytes, which a legacy codec would garble."""
    lines = [line for line in sample.splitlines() if not line.isascii()]
    valid_count = sum(line.decode(errors="ignore").encode() == line for line in lines)
    if valid_count > len(lines) / 2 or sample.startswith(b"\xef\xbb\xbf"):
        raise _make_decoding_error(path, "utf-8")


def _make_decoding_error(path: Path, encoding: str) -> UsageError:
    line_number = 1
    with io.TextIOWrapper(open_bytes(path), encoding, "replace") as stream, suppress(UnicodeError):
        line_number = next((n for n, line in enumerate(stream, 1) if "\ufffd" in line), 1)
    return UsageError(
        f"{path.name}, line {line_number}: invalid {encoding}. Correct the line, or set the "
        "encoding option to the encoding of the file."
    )
