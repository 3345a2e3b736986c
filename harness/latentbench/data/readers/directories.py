"""The files of a directory that make up a dataset, and the reader for one text per file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from latentbench.data.readers import limits, streams
from latentbench.data.readers.column_aliases import SPLIT_BY_ALIAS, normalize_name
from latentbench.data.readers.format_detection import read_file
from latentbench.data.readers.options import ReadSettings
from latentbench.data.readers.table import Cell, Table, merge_batches
from latentbench.interfaces.errors import UsageError
from latentbench.utils.formatting import format_count

_IGNORED_NAMES = {"__macosx", "thumbs.db", "desktop.ini"}
_METADATA_NAME = re.compile(r"(readme|licen[cs]e)\b.*|(state|dataset_(infos?|dict))\.json", re.I)
_SHARD_NUMBER = re.compile(r"[-_.]\d+-of-\d+(?:-[0-9a-f]+)?|^part-\d+[^.]*")
_TABLE_SUFFIXES = {".parquet", ".arrow", ".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx"}
_LABEL_WORDS = {"label", "labels", "y"}


class Part(NamedTuple):
    """A file with a table, or a directory with one text per file."""

    path: Path
    split: str | None = None
    label_path: Path | None = None
    """A file with the label of each row of `path`."""


@contextmanager
def open_root(origin: Path) -> Iterator[Path]:
    """Yield the file or directory with the data, below any parents that contain nothing else."""
    with streams.extract_archive(origin) as path:
        is_archive = path != origin
        while path.is_dir() and len(entries := _list_data_entries(path)) == 1:
            is_parent = entries[0].is_dir() and not _get_split_name(entries[0])
            if entries[0].is_symlink() or not (is_parent or (is_archive and entries[0].is_file())):
                break
            path = entries[0]
        yield path


def find_parts(path: Path, *, labelled: bool, split: str | None = None) -> list[Part]:
    """Return the parts of a file or directory, with the training split first."""
    if not path.is_dir():
        return [Part(path, split)]
    entries = _list_data_entries(path)
    if split is None and (paths_by_split := _find_split_paths(entries)):
        return [
            part
            for name, paths in paths_by_split.items()
            for part in _combine_split_paths(paths, name, labelled=labelled)
        ]
    if entries and not any(map(Path.is_dir, entries)):
        has_tables = _TABLE_SUFFIXES.issuperset(map(streams.get_format_suffix, entries))
        needs_labels = labelled and split != "unlabelled"
        if (has_tables or needs_labels) and (parts := _combine_files(entries, split)):
            return parts
    return [Part(path, split)]


def read_part(part: Part, settings: ReadSettings) -> Iterator[Table]:
    """Yield the rows of `part` in batches. It may be a ZIP archive, such as `train.csv.zip`."""
    with open_root(part.path) if part.path.is_file() else nullcontext(part.path) as root:
        parts = [part]
        if root != part.path:
            parts = find_parts(root, labelled=settings.labelled, split=part.split)
        for path, _, label_path in parts:
            if path.is_dir():
                yield _read_directory(path, settings)
            elif label_path := label_path or part.label_path:
                yield _read_parallel_files(path, label_path, settings)
            else:
                yield from read_file(path, settings)


def describe_skipped_files(root: Path, parts: Sequence[Part]) -> list[str]:
    """Return a note that counts the entries of `root` that are in no part."""
    paths = [path for part in parts for path in (part.path, part.label_path) if path]
    used = {*paths, *(path.parent for path in paths)}
    entries = [] if root in paths else _list_data_entries(root)
    return _describe_skipped_count(sum(path not in used for path in entries), "split")


def list_entries(directory: Path) -> list[Path]:
    """Return the sorted entries, without hidden files, editor lock files and system files."""
    paths = (path for path in directory.iterdir() if path.name.lower() not in _IGNORED_NAMES)
    return sorted(path for path in paths if not path.name.startswith((".", "~$")))


def _list_data_entries(directory: Path) -> list[Path]:
    paths = list_entries(directory)
    return [path for path in paths if not _METADATA_NAME.fullmatch(path.name) or path.is_dir()]


def _describe_skipped_count(count: int, container: str) -> list[str]:
    return [f"Skipped {format_count(count, 'file')} outside any {container}."] if count else []


def _split_words(name: str) -> list[str]:
    return normalize_name(_SHARD_NUMBER.sub("", name).replace(".", " ")).split()


def _get_split_name(path: Path) -> str | None:
    """Return the split that is a word of the name, as in `stsb-en-dev.csv`, if it is unique."""
    splits = {SPLIT_BY_ALIAS[word] for word in _split_words(path.name) if word in SPLIT_BY_ALIAS}
    return splits.pop() if len(splits) == 1 else None


def _has_plain_name(path: Path) -> bool:
    """Return whether the stem is only a split name, apart from a shard number or `labels`."""
    words = _split_words(path.name.partition(".")[0])
    return len(set(words) - _LABEL_WORDS) == 1 and not SPLIT_BY_ALIAS.keys().isdisjoint(words)


def _find_split_paths(entries: Sequence[Path]) -> dict[str, list[Path]]:
    """Return the entries of each split, training first, or `{}` if there is no training split."""
    named = [path for path in entries if _get_split_name(path)]
    # Next to `bus/` and `plane/`, a `train/` without subdirectories is a label and not a split.
    has_labels = any(path.is_dir() for path in set(entries) - set(named))
    plain = [path for path in named if _has_plain_name(path)]
    train_paths = [path for path in plain if _get_split_name(path) == "train"]
    if has_labels or any(not _is_label_file(path) for path in train_paths):
        named = plain
    paths_by_split = defaultdict[str, list[Path]](list, train=[])
    for path in named:
        paths_by_split[_get_split_name(path) or ""].append(path)
    train_paths = paths_by_split["train"]
    if has_labels or not all(map(_has_plain_name, named)):
        train_paths = [path for path in train_paths if path.is_file() or _list_subdirectories(path)]
    return paths_by_split if train_paths else {}


def _is_label_file(path: Path) -> bool:
    return not _LABEL_WORDS.isdisjoint(_split_words(path.name))


def _combine_split_paths(paths: Sequence[Path], split: str, *, labelled: bool) -> list[Part]:
    if len(paths) == 1:
        return find_parts(paths[0], labelled=labelled, split=split)
    if all(map(Path.is_file, paths)) and (parts := _combine_files(paths, split)):
        return parts
    names = " and ".join(path.name for path in paths[:5])
    raise UsageError(f"{paths[0].parent.name} must have only one {split} split, got {names}.")


def _combine_files(files: Sequence[Path], split: str | None) -> list[Part]:
    """Return the parts for one file, shards, or a text file and its label file; otherwise `[]`."""
    if len(files) == 2 and sum(map(_is_label_file, files)) == 1:
        text_path, label_path = sorted(files, key=_is_label_file)
        return [Part(text_path, split, label_path)]
    stems = {_SHARD_NUMBER.sub("", file.name) for file in files}
    is_numbered = all(f.suffix in (".parquet", ".arrow") and f.stem.isdecimal() for f in files)
    return [Part(file, split) for file in files] if len(stems) == 1 or is_numbered else []


def _read_parallel_files(text_path: Path, label_path: Path, settings: ReadSettings) -> Table:
    """Return the columns of two files side by side. A column that both have must be equal."""
    file_settings = ReadSettings(encoding=settings.encoding, header=settings.header, labelled=False)
    texts, labels = (merge_batches(read_file(p, file_settings))[0] for p in (text_path, label_path))
    if not settings.labelled:
        return texts
    row_count = min(texts.row_count, labels.row_count)
    if any(any(table.extract_strings([-1])[row_count:]) for table in (texts, labels)):
        raise UsageError(
            f"{text_path.name} and {label_path.name} must have the same number of rows, got "
            f"{texts.row_count:,} and {labels.row_count:,}."
        )
    columns: dict[str, Sequence[Cell]] = {}
    for table, default_name in ((texts, "text"), (labels, "label")):
        for index, cells in enumerate(table.columns):
            is_named = table.header or len(table.columns) > 1
            name = table.get_column_name(index) if is_named else default_name
            if columns.setdefault(name, cells[:row_count]) != cells[:row_count]:
                raise UsageError(
                    f"{text_path.name} and {label_path.name} must have the same rows in the same "
                    f"order, got different values in {name}."
                )
    return replace(
        texts.with_notes(f"Read the labels from {label_path.name}."),
        header=list(columns),
        columns=list(columns.values()),
        row_numbers=texts.row_numbers[:row_count],
        has_implicit_header=texts.header is None and len(columns) == 2,
    )


def _read_directory(directory: Path, settings: ReadSettings) -> Table:
    """Read each file as one text, in path order, with its subdirectory's name as the label."""
    if subdirectories := _list_subdirectories(directory):
        files = [(file, path.name) for path in subdirectories for file in _iter_files(path)]
        skipped_count = len(list_entries(directory)) - len(subdirectories)
    elif settings.labelled:
        raise UsageError(
            f"The directory {directory.name} must have one subdirectory per label, or train.* and "
            "test.* files. To read a single file, pass the path of that file."
        )
    else:
        files, skipped_count = [(file, "") for file in _iter_files(directory)], 0
    limits.ROWS.check_size(len(files), directory.name)
    limits.BYTES.check_size(sum(file.stat().st_size for file, _ in files), directory.name)
    rows = list(enumerate((_read_row(file, label, settings) for file, label in files), 1))
    notes = ["Each file is one text.", *_describe_skipped_count(skipped_count, "subdirectory")]
    header = ["text", "label"] if settings.labelled else ["text"]
    source = Table(directory.name, header, row_unit="file", notes=notes, has_implicit_header=True)
    return source.with_rows(rows)


def _list_subdirectories(directory: Path) -> list[Path]:
    return [path for path in list_entries(directory) if path.is_dir()]


def _iter_files(directory: Path) -> Iterator[Path]:
    """Yield files recursively. Reject special files, broken links and link cycles."""
    for path in list_entries(directory):
        if path.is_file():
            yield path
        elif not path.is_dir() or path.resolve() in (parent.resolve() for parent in path.parents):
            raise UsageError(f"{path} is a special file, a broken link or a link cycle. Remove it.")
        else:
            yield from _iter_files(path)


def _read_row(path: Path, label: str, settings: ReadSettings) -> tuple[str, str]:
    """Return (text, label). The label is empty for a subdirectory of unlabelled texts."""
    try:
        with streams.TextFile.from_path(path, settings.encoding).open_text() as stream:
            text = stream.read(limits.CHARACTERS.maximum + 1)
    except (UsageError, *streams.DECOMPRESSION_ERRORS) as error:
        raise UsageError(f"Files in {label or path.parent.name} must be text. {error}") from None
    return text, "" if SPLIT_BY_ALIAS.get(label) == "unlabelled" else label
