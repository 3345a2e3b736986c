"""The dataset implementation for a user's file, directory or DataFrame."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from latentbench.data.readers import directories, limits
from latentbench.data.readers.beir import is_beir_directory, read_beir
from latentbench.data.readers.column_selection import (
    Roles,
    describe_columns,
    select_columns,
    select_text_columns,
    select_unlabelled_columns,
)
from latentbench.data.readers.corpus_builder import CorpusBuilder
from latentbench.data.readers.directories import Part
from latentbench.data.readers.header_detection import drop_repeated_headers
from latentbench.data.readers.nested_values import read_dataframe
from latentbench.data.readers.options import ReaderOptions, ReadSettings
from latentbench.data.readers.streams import TextFile
from latentbench.data.readers.table import Table, drop_blank_cells, merge_batches
from latentbench.interfaces.dataset import Corpus
from latentbench.interfaces.errors import UsageError


class LoadedTexts(NamedTuple):
    """Texts that were read without labels."""

    rows: list[str]
    """One text per input row, in order. A missing text is an empty string."""
    notes: list[str]
    """Messages about how the input was read."""


@dataclass(frozen=True)
class FileDataset:
    """Labelled text from a file, a directory or a DataFrame. Reports do not quote it by default."""

    origin: Path | Any
    """The path of a file or directory, or a DataFrame."""
    options: ReaderOptions

    @property
    def name(self) -> str:
        return self.origin.name if isinstance(self.origin, Path) else "DataFrame"

    def load(self) -> Corpus:
        """Read the examples. Splits that the input does not define are empty.

        Raises:
            UsageError: If the input is unreadable, ambiguous or exceeds a limit.
        """
        settings = ReadSettings(**asdict(self.options))
        builder = CorpusBuilder(settings)
        if not isinstance(self.origin, Path):
            return self._build_corpus(builder, [None])
        with self._open_root() as root:
            if is_beir_directory(root):
                return read_beir(root, self.name, settings)
            parts = directories.find_parts(root, labelled=True)
            builder.notes += directories.describe_skipped_files(root, parts)
            label_names = []
            if (names_path := root / "labels.txt").is_file() and parts[0].split:
                label_names = drop_blank_cells(TextFile.from_path(names_path, None).iter_lines())
            return self._build_corpus(builder, parts, label_names)

    def read_texts(self, text_column: str | None = None) -> LoadedTexts:
        """Return all batches of `iter_text_batches` as one, within the limits of training data."""
        result = LoadedTexts([], [])
        for texts, notes in self._iter_texts(text_column, enforces_limits=True):
            result.rows.extend(texts)
            result.notes.extend(notes)
            limits.ROWS.check_size(len(result.rows), self.name)
        return result

    def iter_text_batches(self, text_column: str | None = None) -> Iterator[LoadedTexts]:
        """Yield exactly one text per input row, in order. No label column is required.

        Delimited text, JSON Lines, plain text and Parquet are streamed in bounded memory, also if
        they are compressed, and may exceed the limits on rows, cells and bytes.

        Args:
            text_column: `Corpus.column` of the training data. The input must have that column,
                unless it has only one column or `options.text` is set.

        Yields:
            Batches of texts, which may be empty, each with the notes that no earlier batch had.

        Raises:
            UsageError: If the input is unreadable or its text column is missing or ambiguous. An
                invalid row raises when its batch is reached.
        """
        return self._iter_texts(text_column, enforces_limits=False)

    def _iter_texts(
        self, text_column: str | None, *, enforces_limits: bool
    ) -> Iterator[LoadedTexts]:
        settings = ReadSettings(
            **asdict(self.options),
            labelled=False,
            enforces_limits=enforces_limits,
            training_columns=_decode_column_names(text_column),
        )
        reported: set[str] = set()
        for table in self._iter_unlabelled_batches(settings):
            notes = list(table.notes)
            if not table.is_continuation:
                first_table, indices = table, select_text_columns(table, settings)
                notes += describe_columns(table, {"text": indices})
            batch_indices = indices
            if (header := table.header) != first_table.header:  # JSON keys vary between rows.
                names = map(first_table.get_column_name, indices)
                batch_indices = [header.index(name) for name in names if header and name in header]
            notes = [note for note in notes if note not in reported]
            reported.update(notes)
            yield LoadedTexts(table.extract_strings(batch_indices), notes)

    def _iter_unlabelled_batches(self, settings: ReadSettings) -> Iterator[Table]:
        if not isinstance(self.origin, Path):
            yield read_dataframe(self.origin)
            return
        with self._open_root() as root:
            parts = directories.find_parts(root, labelled=False)
            skipped = directories.describe_skipped_files(root, parts)
            for part in parts:
                yield from (t.with_notes(*skipped) for t in directories.read_part(part, settings))

    @contextmanager
    def _open_root(self) -> Iterator[Path]:
        """Yield the file or directory with the data, and convert `OSError` to `UsageError`."""
        try:
            with directories.open_root(self.origin) as root:
                yield root
        except OSError as error:
            reason = error.strerror or error
            raise UsageError(f"Cannot read {error.filename or self.origin}: {reason}.") from None

    def _build_corpus(
        self, builder: CorpusBuilder, parts: Sequence[Part | None], label_names: Sequence[str] = ()
    ) -> Corpus:
        """Add all tables. Later tables must have the columns that were selected in the first."""
        settings, first_table, column = builder.settings, None, None
        for part in parts:
            is_unlabelled = part is not None and part.split == "unlabelled"
            part_settings = replace(builder.settings, labelled=False) if is_unlabelled else settings
            for table in self._read_tables(part, part_settings):
                if table.split == "unlabelled":
                    roles = {"text": select_text_columns(table, builder.settings)}
                elif first_table is not None:
                    is_test = table.split == "test"
                    roles = (
                        is_test and select_unlabelled_columns(table, first_table, settings)
                    ) or select_columns(table, settings)
                else:
                    first_table, roles = table, select_columns(table, settings)
                    settings = _set_column_options(settings, table, roles)
                    column = _encode_column_names(table, roles.get("text", ()))
                builder.add_table(table, roles)
        return replace(builder.build(self.name, label_names), column=column)

    def _read_tables(self, part: Part | None, settings: ReadSettings) -> list[Table]:
        if part is None:
            return [read_dataframe(self.origin)]
        tables = merge_batches(directories.read_part(part, settings))
        return [drop_repeated_headers(replace(t, split=part.split or t.split)) for t in tables]


def _set_column_options(settings: ReadSettings, table: Table, roles: Roles) -> ReadSettings:
    """Return `settings` with options that select the task's columns of `table`."""
    options: dict[str, Any] = {
        role: list(map(table.get_column_reference, indices))
        for role, indices in roles.items()
        if role not in ("split", "group")
    }
    return replace(settings, **options)


def _encode_column_names(table: Table, indices: Sequence[int]) -> str | None:
    """Return `Corpus.column`: the name of the text column, or a JSON array for joined columns."""
    names = [table.header[index] for index in indices] if table.header else []
    if table.has_implicit_header or not names or not all(map(str.strip, names)):
        return None
    is_plain = len(names) == 1 and _decode_column_names(names[0]) == (names[0],)
    return names[0] if is_plain else json.dumps(names, ensure_ascii=False)


def _decode_column_names(column: str | None) -> tuple[str, ...]:
    if column and column.startswith('["'):
        with suppress(ValueError):
            return tuple(json.loads(column))
    return (column,) if column else ()
