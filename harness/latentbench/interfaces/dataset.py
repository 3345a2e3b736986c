"""The dataset protocol and its data types."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol


class Row(NamedTuple):
    """An example of the `single-label` task.

    Attributes:
        text: Input text.
        label: Class label.
    """

    text: str
    label: str


class MultiLabelRow(NamedTuple):
    """An example of the `multi-label` task.

    Attributes:
        text: Input text.
        labels: All labels of the text.
    """

    text: str
    labels: Sequence[str]


class TextPair(NamedTuple):
    """An example of the `pair-similarity` task.

    Attributes:
        text_a: First text.
        text_b: Second text.
        score: Similarity on any scale where higher is more similar, or 0 and 1.
    """

    text_a: str
    text_b: str
    score: float


class Query(NamedTuple):
    """An example of the `query-retrieval` task.

    Attributes:
        text: Query text.
        relevance: Relevance grade by index in `Corpus.documents`. Other documents have grade 0.
    """

    text: str
    relevance: Mapping[int, float]


class DefaultLanguage(str):
    """The type of `Corpus.language` when no language was given."""


@dataclass(frozen=True)
class Corpus:
    """Examples of one task, in any order. The harness takes each missing split from `train`.

    Attributes:
        train: Training examples.
        test: Examples on which the final scores are computed.
        validation: Examples for checkpoint selection and parameter search.
        unlabelled: Additional training texts that have no label.
        reserve: Examples that no model receives, such as those that a length filter removed. The
            judge of generated text is fitted on them and on `test`.
        public: Whether reports may quote the texts, and samples of models trained on them.
        language: Name of a Snowball stemmer, or `none`. It selects the stemmer and the stop words.
            If it is not given, the harness detects the language.
        notes: Messages about how the corpus was read. Reports show them, so they must not quote
            any text.
        groups: Sets of texts, such as one author's, that the harness assigns to the same split.
        column: Name of the source file's text column. `embed` looks for it in new files.
        task: Name of the task type. By default it follows from the type of the examples: `Row`,
            `MultiLabelRow`, `TextPair` or `Query`.
        documents: The texts that queries search, for `query-retrieval`.
    """

    train: Sequence[Any]
    test: Sequence[Any] = ()
    validation: Sequence[Any] = ()
    unlabelled: Sequence[str] = ()
    reserve: Sequence[Any] = ()
    public: bool = False
    language: str = DefaultLanguage("english")
    notes: Sequence[str] = ()
    groups: Sequence[Collection[str]] = ()
    column: str | None = None
    task: str | None = None
    documents: Sequence[str] = ()


@dataclass(frozen=True)
class DataSummary:
    """Counts and checksum of a split corpus. It contains no text.

    Attributes:
        checksum: Hash of every example, split by split.
        task: Name of the task type.
        sizes: Number of examples in each split.
        label_counts: Number of examples with each label, for each split.
        unlabelled_count: Number of unlabelled texts.
        train_test_overlap_count: Number of test examples whose text is in the training split.
        notes: Messages about how the corpus was read and split.
        language: Language of the texts.
        unit: Plural noun for the examples, such as `pairs`.
        document_count: Number of documents that queries search.
        relevant_fraction: Expected relevance of a random result, from which chance levels follow.
            None for single-label data, which has `label_counts`, and for pairs with graded scores.
        fold_count: Number of cross-validation folds. Above 1, the counts are the first fold's.
        chance_levels: Expected scores of a random ranking that the counts do not determine, over
            all folds.
        reading_note_count: Number of leading `notes` that describe how the corpus was read.
    """

    checksum: str
    task: str
    sizes: dict[str, int]
    label_counts: dict[str, dict[str, int]]
    unlabelled_count: int
    train_test_overlap_count: int
    notes: list[str]
    language: str = ""
    unit: str = "texts"
    document_count: int = 0
    relevant_fraction: float | None = None
    fold_count: int = 1
    chance_levels: dict[str, float] = field(default_factory=dict)
    reading_note_count: int = 0


class Dataset(Protocol):
    """A loader of one corpus. If it is a dataclass, its fields are its options."""

    def load(self) -> Corpus:
        """Load the corpus.

        Returns:
            The corpus. Only `train` is required.

        Raises:
            UsageError: If the data is missing or unreadable.
        """
