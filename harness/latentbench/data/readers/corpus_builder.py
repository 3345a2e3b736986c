"""Conversion of tables to a corpus, with a note on every skipped or reassigned row."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from latentbench.data.readers import limits, targets
from latentbench.data.readers.column_aliases import SPLIT_BY_ALIAS
from latentbench.data.readers.column_selection import Roles, describe_columns
from latentbench.data.readers.options import ReadSettings
from latentbench.data.readers.table import Table
from latentbench.interfaces.dataset import Corpus, MultiLabelRow, Query, Row, TextPair
from latentbench.interfaces.errors import UsageError
from latentbench.utils.formatting import format_count

_SPLITS = ("train", "test", "validation")
_WORD_SEPARATOR = re.compile(r"(?<=\w)[\s_-]+(?=\w)")


@dataclass
class CorpusBuilder:
    """Accumulates the examples, groups and notes of one or more tables of the same task."""

    settings: ReadSettings
    notes: list[str] = field(default_factory=list)
    _examples: dict[str, list[Any]] = field(default_factory=lambda: {s: [] for s in _SPLITS})
    _unlabelled: list[str] = field(default_factory=list)
    _documents: dict[str, int] = field(default_factory=dict)
    _groups: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _roles: set[str] = field(default_factory=set)

    def add_table(self, table: Table, roles: Roles) -> None:
        """Add each row to the split that the table or its split column assigns."""
        self._roles |= roles.keys()
        texts, values = self._extract_examples(table, roles)
        splits, groups = (
            self._extract_splits(table, roles),
            table.extract_strings(roles.get("group", ())),
        )
        indices_by_note: dict[str, list[int]] = defaultdict(list)
        for index, (text, value, split, group) in enumerate(
            zip(texts, values, splits, groups, strict=True)
        ):
            if not text:
                is_blank = not any(any(map(str.strip, column[index])) for column in table.columns)
                indices_by_note[f"Skipped ({'blank' if is_blank else 'no text'})"].append(index)
                continue
            if value != "" and split != "unlabelled":
                self._examples[split or "train"].append((text, value))
                if not split:
                    indices_by_note["Assigned to training (blank split)"].append(index)
            elif "text" not in roles:
                indices_by_note["Skipped (no score or document)"].append(index)
                continue
            elif split in ("validation", "test"):
                indices_by_note["Skipped (held-out text with no label)"].append(index)
                continue
            else:
                self._unlabelled.append(text)
                indices_by_note["Used as unlabelled text"].append(index)
            if group:
                self._groups[group].update(text if isinstance(text, tuple) else [text])
        notes = [*table.notes, *describe_columns(table, roles)] + [
            f"{note}: {format_count(len(rows), 'row')}, first at {table.format_position(rows[0])}."
            for note, rows in indices_by_note.items()
        ]
        self.notes += [f"{table.name}: {note}" if table.split else note for note in notes]

    def build(self, name: str, label_names: Sequence[str] = ()) -> Corpus:
        """Return the corpus.

        Args:
            name: Name of the source, for notes and errors.
            label_names: The names for multi-label data whose labels are 0-based indices.
        """
        splits = list(self._examples.values())
        if not (row_count := sum(map(len, splits)) + len(self._unlabelled)):
            raise UsageError(f"{name} has no texts.")
        limits.ROWS.check_size(row_count, name)
        label_notes: list[str] = []
        if "text_a" in self._roles:
            task, content = "pair-similarity", "two texts and a score"
            splits = [[TextPair(a, b, score) for (a, b), score in rows] for rows in splits]
        elif "query" in self._roles:
            task, content = "query-retrieval", format_count(len(self._documents), "document")
            splits = [self._build_queries(rows) for rows in splits]
        else:
            task, splits, labels = self._build_labelled_rows(name, label_names)
            limits.LABELS.check_size(len(labels), f"The label column of {name}")
            content, label_notes = (
                format_count(len(labels), "label"),
                [*_describe_similar_labels(labels)],
            )
        summary = f"Read {format_count(row_count, 'row')} with {content} from {name}."
        train, test, validation = splits
        return Corpus(
            train,
            test,
            validation,
            self._unlabelled,
            groups=list(self._groups.values()),
            notes=[summary, *self.notes, *label_notes],
            task=task,
            documents=list(self._documents),
        )

    def _extract_examples(self, table: Table, roles: Roles) -> tuple[Sequence[Any], Sequence[Any]]:
        """Return each row's text, or pair of texts, and its target. A missing one is `""`."""
        if "text_a" in roles:
            pairs = zip(
                *(table.extract_strings(roles[r]) for r in ("text_a", "text_b")), strict=True
            )
            scores = (
                targets.extract_numbers(table, *roles["score"])
                if "score" in roles
                else [None] * table.row_count
            )
            return [p if all(p) else "" for p in pairs], ["" if s is None else s for s in scores]
        if "query" in roles:
            documents = table.extract_strings(roles.get("document", ()))
            for document in filter(None, documents):
                self._documents.setdefault(document, len(self._documents))
            return table.extract_strings(roles["query"]), documents
        labels = targets.extract_labels(table, roles.get("label", ()), self.settings)
        return table.extract_strings(roles["text"]), labels

    def _extract_splits(self, table: Table, roles: Roles) -> Sequence[str]:
        """Return each row's split, or `""` where the split column is blank."""
        if "split" not in roles:
            return [table.split or "train"] * table.row_count
        cells, splits = table.extract_strings(roles["split"]), {"": table.split or ""}
        for cell in filter(None, dict.fromkeys(cells)):
            location = table.format_location(cells.index(cell))
            if not (split := SPLIT_BY_ALIAS.get(cell.lower())):
                raise UsageError(
                    f"{location}: split must be train, validation, test or unlabelled, got "
                    f"'{cell[:40]}'. Correct the value, or set [split=none] to ignore the column."
                )
            if table.split not in (None, split) and self.settings.split is None:
                raise UsageError(
                    f"{location}: the split column has '{cell}', but the file is the {table.split} "
                    f"split. Set [split={roles['split'][0] + 1}] to follow the "
                    "column, or [split=none] to follow the files."
                )
            splits[cell] = split
        return list(map(splits.__getitem__, cells))

    def _build_queries(self, rows: Sequence[tuple[str, str]]) -> list[Query]:
        relevance: dict[str, dict[int, float]] = defaultdict(dict)
        for query, document in rows:
            relevance[query][self._documents[document]] = 1.0
        return [Query(*item) for item in relevance.items()]

    def _build_labelled_rows(
        self, name: str, label_names: Sequence[str]
    ) -> tuple[str, list[list[Any]], set[str]]:
        """Return the task, the examples of each split and the distinct labels."""
        splits = self._examples.values()
        cells = {cell for rows in splits for _, cell in rows}
        if (lists := targets.parse_label_lists(cells, self.settings, name)) is None:
            labels = {cell: cell if isinstance(cell, str) else "".join(cell[:1]) for cell in cells}
            if () in cells:
                texts = [text for text, cell in self._examples["train"] if cell == ()]
                count = sum(cell == () for rows in splits for _, cell in rows)
                self._unlabelled += texts
                self.notes.append(
                    f"Rows with an empty label list: {count:,}, of which {len(texts):,} are used "
                    "as unlabelled text. With [task=multi-label] they are examples."
                )
            rows = [[Row(text, labels[cell]) for text, cell in rows if cell] for rows in splits]
            return "single-label", rows, set(labels.values()) - {""}
        names = {str(index): label for index, label in enumerate(label_names)}
        if names.keys() >= set(chain(*lists.values())) >= {"0"}:
            lists = {cell: tuple(sorted(map(names.__getitem__, v))) for cell, v in lists.items()}
            self.notes.append("The label names are from labels.txt.")
        examples = [[MultiLabelRow(text, lists[cell]) for text, cell in rows] for rows in splits]
        return "multi-label", examples, set(chain(*lists.values()))


def _describe_similar_labels(labels: Collection[str]) -> Iterator[str]:
    """Yield a note on labels that differ only in case, word separators or a final period."""
    spellings = defaultdict(list)
    for label in sorted(labels):
        key = _WORD_SEPARATOR.sub(" ", unicodedata.normalize("NFKC", label)).casefold()
        spellings[key.rstrip(".")].append(label)
    if similar := [" and ".join(group) for group in spellings.values() if len(group) > 1]:
        yield (
            f"Labels with similar spellings are treated as distinct: {'; '.join(similar[:5])}. If "
            "they are one class, correct the file: macro F1 weights rare and common labels equally."
        )
