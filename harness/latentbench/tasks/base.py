"""The base class of task types."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Protocol

from latentbench.data.folds import assign_folds
from latentbench.data.grouping import group_duplicates
from latentbench.data.splits import SPLIT_NAMES, SplitItem, complete_splits
from latentbench.interfaces.dataset import Corpus, DataSummary
from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.metric import OutputKind
from latentbench.interfaces.model import Similarity, TextRole, TrainingData, Vectors
from latentbench.storage.outputs import TrialOutputs
from latentbench.storage.schema import Examples, PlotData
from latentbench.utils.hashing import hash_json


class EncoderInput(NamedTuple):
    texts: Sequence[str]
    labels: Sequence[str] = ()
    """Stored beside the vectors for `latentbench score`. The model never receives them."""
    role: TextRole | None = None


class Validator(Protocol):
    """Scores a model on the validation split while it is being fitted."""

    def score_vectors(
        self, train: Vectors, validation: Vectors, similarity: Similarity, /
    ) -> float:
        """Return the validation score. Only query retrieval follows the model's `similarity`."""


def parse_text(text: object) -> str:
    if not isinstance(text, str):
        raise UsageError(f"Each text must be a string, got {text!r}.")
    return text


def parse_number(value: Any, name: str) -> float:
    with suppress(TypeError, ValueError):
        if math.isfinite(number := float(value)):
            return number
    raise UsageError(f"Each {name} must be a finite number, got {value!r}.")


class Task[Example](ABC):
    """Defines the splits, inputs, targets and primary scores of a kind of corpus.

    Attributes:
        name: Value of `Corpus.task`.
        unit: Plural noun for the examples.
        supervision: The model attribute that asks for the training targets.
        metric_methods: Name of the metric method that scores each supported output kind.
    """

    name: ClassVar[str]
    unit: ClassVar[str] = "texts"
    supervision: ClassVar[str] = "uses_labels"
    metric_methods: ClassVar[Mapping[OutputKind, str]]

    @abstractmethod
    def matches_example(self, example: Sequence[Any]) -> bool:
        """Return whether a tuple has the shape of this task's examples."""

    @abstractmethod
    def parse_example(self, example: Sequence[Any]) -> Example:
        """Validate a tuple from a plugin or from JSON. Raises `UsageError`."""

    @abstractmethod
    def get_texts(self, example: Example) -> Sequence[str]: ...

    @abstractmethod
    def get_labels(self, example: Example) -> Sequence[str]:
        """Return the example's class labels, which may be none."""

    @abstractmethod
    def assign_strata(self, examples: Sequence[Example]) -> Iterable[str]:
        """Return a key for each example. Splits keep the proportion of each key."""

    @abstractmethod
    def get_primary_scores(self, data: DataSummary) -> Sequence[str]:
        """Return score names by preference. The first measured one of each output kind ranks."""

    @abstractmethod
    def get_training_data(self, corpus: Corpus, is_supervised: bool) -> TrainingData:
        """Return everything that a model may see during `fit`."""

    @abstractmethod
    def create_validator(self, corpus: Corpus) -> Validator: ...

    @abstractmethod
    def get_encoder_inputs(self, corpus: Corpus) -> dict[str, EncoderInput]:
        """Return the texts to encode, by name. The last entry is timed; the others warm up."""

    @abstractmethod
    def get_metric_inputs(self, outputs: TrialOutputs, corpus: Corpus) -> dict[OutputKind, object]:
        """Join outputs with their targets: the metric method's argument for each output kind."""

    @abstractmethod
    def build_report_data(self, outputs: TrialOutputs, corpus: Corpus) -> tuple[PlotData, Examples]:
        """Return the data for the report's figures and examples."""

    def parse_corpus(self, corpus: Corpus) -> Corpus:
        """Return `corpus` with its task name set and every example validated."""
        for example in (example for name in SPLIT_NAMES for example in getattr(corpus, name)):
            if not self.matches_example(example):
                raise UsageError(f"The task {self.name} cannot use the example {example!r:.200}.")
        splits: Any = {s: [*map(self.parse_example, getattr(corpus, s))] for s in SPLIT_NAMES}
        return replace(corpus, task=self.name, **splits)

    def group_duplicates(self, corpus: Corpus) -> Corpus:
        """Add the near-duplicates of a parsed corpus to its groups. See `group_duplicates`."""
        grouped = group_duplicates(self._wrap_examples(corpus))
        return replace(corpus, groups=grouped.groups, notes=grouped.notes)

    def split_corpus(self, corpus: Corpus) -> Corpus:
        """Create the missing splits of a parsed corpus."""
        return _extract_examples(complete_splits(self._wrap_examples(corpus)))

    def create_folds(self, corpus: Corpus, fold_count: int, share_validation: bool) -> list[Corpus]:
        """Return a split corpus for each cross-validation fold. See `assign_folds`."""
        folds = assign_folds(self._wrap_examples(corpus), fold_count, share_validation)
        return [self.split_corpus(_extract_examples(fold)) for fold in folds]

    def count_labels(self, examples: Iterable[Example]) -> dict[str, int]:
        counts = Counter(label for example in examples for label in self.get_labels(example))
        return dict(sorted(counts.items()))

    def summarize_corpus(self, corpus: Corpus) -> DataSummary:
        splits = {name: getattr(corpus, name) for name in SPLIT_NAMES}
        content = splits | {"unlabelled": corpus.unlabelled, "language": corpus.language}
        train_texts = {tuple(self.get_texts(example)) for example in corpus.train}
        test_texts = (tuple(self.get_texts(example)) for example in corpus.test)
        return DataSummary(
            checksum=hash_json(
                content | ({"documents": corpus.documents} if corpus.documents else {})
            ),
            task=self.name,
            sizes={name: len(examples) for name, examples in splits.items()},
            label_counts={name: self.count_labels(examples) for name, examples in splits.items()},
            unlabelled_count=len(corpus.unlabelled),
            train_test_overlap_count=sum(texts in train_texts for texts in test_texts),
            notes=list(corpus.notes),
            language=corpus.language,
            unit=self.unit,
            document_count=len(corpus.documents),
        )

    def remove_test_examples(self, corpus: Corpus) -> Corpus:
        """Remove what repeats a test example from the splits that a model receives."""
        tested = {frozenset(self.get_texts(example)) for example in corpus.test}
        splits: Any = {
            name: [e for e in getattr(corpus, name) if frozenset(self.get_texts(e)) not in tested]
            for name in ("train", "validation")
        }
        if not (
            count := len(corpus.train) + len(corpus.validation) - sum(map(len, splits.values()))
        ):
            return corpus
        note = f"Training and validation {self.unit} removed as duplicates of test ones: {count:,}."
        return replace(corpus, notes=(*corpus.notes, note), **splits)

    def _wrap_examples(self, corpus: Corpus) -> Corpus:
        examples = [example for name in SPLIT_NAMES for example in getattr(corpus, name)]
        strata = iter(self.assign_strata(examples))
        splits: Any = {
            name: [
                SplitItem("\n".join(self.get_texts(e)), next(strata), e)
                for e in getattr(corpus, name)
            ]
            for name in SPLIT_NAMES
        }
        return replace(corpus, **splits)


def _extract_examples(corpus: Corpus) -> Corpus:
    splits: Any = {s: tuple(item.example for item in getattr(corpus, s)) for s in SPLIT_NAMES}
    return replace(corpus, **splits)
