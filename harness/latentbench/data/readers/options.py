"""Data options for user files, as in `tickets.xlsx[text=Body,label=Queue]`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from latentbench.data.readers.column_aliases import normalize_name
from latentbench.interfaces.parameters import parameter

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " ", "none": ""}
QUOTES = {"double": '"', "single": "'", "none": ""}
SEPARATORS = {name: char for name, char in DELIMITERS.items() if char}
ROLES_BY_TASK = {
    "single-label": ("text", "label"),
    "multi-label": ("text", "label"),
    "pair-similarity": ("text_a", "text_b", "score"),
    "query-retrieval": ("query", "document"),
}
"""The column options that each task requires."""
ROLES = ("text", "label", "text_a", "text_b", "score", "query", "document", "split", "group")

type ColumnOption = str | int | Sequence[str | int] | None
type TaskName = Literal["single-label", "multi-label", "pair-similarity", "query-retrieval"]


@dataclass(frozen=True)
class ReaderOptions:
    """Options that override what the readers detect. A column is a name or a 1-based index."""

    text: ColumnOption = parameter(None, "Text column, or a list of columns to join.")
    label: ColumnOption = parameter(None, "Label column, or a list of 0/1 columns.")
    label_separator: str | None = parameter(None, "String between the labels in one cell.")
    text_a: ColumnOption = parameter(None, "Column with the first text of a pair.")
    text_b: ColumnOption = parameter(None, "Column with the second text of a pair.")
    score: str | int | None = parameter(None, "Column with the similarity of a pair.")
    query: ColumnOption = parameter(None, "Column with the queries.")
    document: ColumnOption = parameter(None, "Column with the document that answers each query.")
    task: TaskName | None = parameter(None, "Task type, for a file that could be several.")
    split: str | int | None = parameter(None, "Column with train, validation or test; or none.")
    group: str | int | None = parameter(None, "Column whose equal values stay in the same split.")
    sheet: str | int | None = parameter(None, "Worksheet: a name or a 1-based index.")
    header: bool | None = parameter(None, "Whether the file has a header row: yes or no.")
    delimiter: str | None = parameter(None, f"One character, or one of: {', '.join(DELIMITERS)}.")
    quote: str | None = parameter(None, f"Quote character: {', '.join(QUOTES)}.")
    short_rows: Literal["pad", "join"] | None = parameter(
        None, "Whether a line with too few cells is a row (pad) or part of a text (join)."
    )
    encoding: str | None = parameter(None, "Text encoding, such as utf-8, cp1252 or shift_jis.")

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            # In `[delimiter=,]` the comma terminates the option, so the parsed value is empty.
            delimiter = {"": ",", "\\t": "\t"}.get(self.delimiter, self.delimiter)
            object.__setattr__(self, "delimiter", _parse_char("delimiter", delimiter, DELIMITERS))
        if self.quote is not None:
            object.__setattr__(self, "quote", _parse_char("quote", self.quote, QUOTES))
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"encoding must be a text codec, got {self.encoding!r}.") from None
        if self.label_separator is not None:
            separator = SEPARATORS.get(self.label_separator, self.label_separator or ",")
            object.__setattr__(self, "label_separator", separator)
        if empty := [role for role in ROLES if getattr(self, role) in ([], ())]:
            raise ValueError(f"{empty[0]} must name at least one column, got [].")
        if not self.get_possible_tasks():
            names = [*ROLES[:-2], "label_separator", "task"]
            given = ", ".join(name for name in names if getattr(self, name) is not None)
            raise ValueError(f"The options {given} must belong to the same task.")

    def get_columns(self, role: str) -> list[str | int]:
        """Return the names or indices that the option `role` selects."""
        value = getattr(self, role)
        if value is None or (role, value) == ("split", "none"):
            return []
        return [value] if isinstance(value, str | int) else list(value)

    def get_possible_tasks(self) -> list[str]:
        """Return the tasks that are compatible with all options."""
        given = {role for role in ROLES[:-2] if self.get_columns(role)}
        return [
            task
            for task, roles in ROLES_BY_TASK.items()
            if given <= set(roles)
            and self.task in (None, task)
            and (self.label_separator is None or task == "multi-label")
        ]


@dataclass(frozen=True)
class ReadSettings(ReaderOptions):
    """The user's options, and the purpose for which the input is read."""

    labelled: bool = True
    """If false, only texts are read, and every input row is kept."""
    enforces_limits: bool = True
    training_columns: tuple[str, ...] = ()
    """Names of the text columns of the training data."""

    def get_column_names(self, *roles: str) -> set[str]:
        """Return the normalized names that `roles` select, and those of the training columns."""
        values = [*self.training_columns, *(v for role in roles for v in self.get_columns(role))]
        return {normalize_name(value) for value in values if not str(value).isdecimal()}


def get_char_name(char: str, chars_by_name: dict[str, str]) -> str:
    """Return the option value for a delimiter or quote character: its name, or else itself."""
    return next((name for name, value in chars_by_name.items() if value == char), char)


def _parse_char(option: str, value: str, chars_by_name: dict[str, str]) -> str:
    """Validate the value of `delimiter` or `quote`, and return its canonical spelling."""
    if value.lower() in chars_by_name:
        return value.lower()
    if len(value) > 1 or value in ("\n", "\r"):
        constraint = f"one character other than a newline, or one of {', '.join(chars_by_name)}"
        raise ValueError(f"{option} must be {constraint}; got {value!r}.")
    return get_char_name(value, chars_by_name)
