"""File reading and filtering helpers for the built-in datasets."""

import lzma
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from latentbench import Row


def split_lines(text: str) -> list[str]:
    """Return the non-empty lines, split at LF only: the corpora contain other line separators."""
    return [stripped for line in text.split("\n") if (stripped := line.strip())]


def load_bundled_corpus(corpus: str) -> list[Row]:
    """Load a corpus that ships with this package as one compressed file per label."""
    return [
        Row(line, file.name.partition(".")[0])
        for file in sorted(Path(__file__).with_name("bundled").glob(f"{corpus}/*.txt.xz"))
        for line in split_lines(lzma.decompress(file.read_bytes()).decode())
    ]


def iter_tar_files(archive: Path) -> Iterator[tuple[list[str], bytes]]:
    """Yield the path components and content of each file, without extracting to disk."""
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and (file := tar.extractfile(member)):
                yield member.name.split("/"), file.read()


def split_by_length(examples: Sequence[Row], max_tokens: int) -> tuple[list[Row], list[Row]]:
    """Split space-tokenized `examples` into those of at most `max_tokens` tokens and the rest."""
    short = [example for example in examples if example.text.count(" ") < max_tokens]
    return short, [example for example in examples if example.text.count(" ") >= max_tokens]
