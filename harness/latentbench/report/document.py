"""The format-independent document model. All text is plain, and each format escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

DASH = "–"


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""
    """The 95% interval as offsets from the value, such as `±0.012`."""
    is_best: bool = False
    symbol: str = ""
    """Footnote symbols of the model's group."""
    value: float | None = None
    """Sort key."""
    model: str | None = None
    """The model whose color marks the cell."""
    detail: str = ""
    """A secondary line, such as the name of a pretrained checkpoint."""


@dataclass(frozen=True)
class Header:
    title: str
    subtitle: str = ""
    is_numeric: bool = True
    is_sortable: bool = True
    description: str = ""
    """The legend's text for the column."""
    is_optional: bool = False
    """Whether a terminal may omit the column to fit the table. Optional columns come last."""


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[Header]
    groups: Sequence[Sequence[Sequence[Cell]]]
    """Groups of body rows, separated by horizontal rules."""
    footer: Sequence[Sequence[Cell]] = ()
    """Rows that are not sorted. The last cell of a short row spans the remaining columns."""
    notes: Sequence[str] = ()
    key_count: int = 1
    """Number of leading columns that identify a row."""
    is_textual: bool = False
    """Whether every column may wrap."""

    @property
    def is_empty(self) -> bool:
        return len(self.headers) <= self.key_count or not self.rows

    @cached_property
    def longest_intervals(self) -> list[str]:
        """The longest `interval` of each column. Other cells are padded to align the means."""
        return [
            max((row[i].interval for row in self.rows if i < len(row)), key=len, default="")
            for i in range(len(self.headers))
        ]

    @cached_property
    def rows(self) -> list[Sequence[Cell]]:
        return [row for group in (*self.groups, self.footer) for row in group]


@dataclass(frozen=True)
class Figure:
    file_stem: str
    title: str
    caption: str
    svg: str
    pdf: bytes

    @property
    def path(self) -> str:
        return f"figures/{self.file_stem}.svg"

    @property
    def files(self) -> dict[str, bytes]:
        return {self.path: self.svg.encode(), f"figures/{self.file_stem}.pdf": self.pdf}


@dataclass(frozen=True)
class Conclusion:
    """A line of text whose `summary` is rendered in bold."""

    summary: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.summary} {self.detail}".rstrip()


@dataclass(frozen=True)
class TextBlock:
    """A bulleted list, or a code block if `is_code`."""

    title: str
    lines: Sequence[str | Conclusion]
    is_code: bool = False


@dataclass(frozen=True)
class CollapsibleBlock:
    title: str
    blocks: Sequence[Table | TextBlock]


type Block = Table | Figure | TextBlock | CollapsibleBlock


@dataclass(frozen=True)
class Section:
    title: str
    introduction: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    warnings: Sequence[str]
    sections: Sequence[Section]
    models: Sequence[str]
    """Model names, in the order that assigns their plot styles."""

    @property
    def figures(self) -> list[Figure]:
        return [b for section in self.sections for b in section.blocks if isinstance(b, Figure)]
