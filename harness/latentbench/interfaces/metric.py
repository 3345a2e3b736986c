"""Metric protocols, their inputs and their scores."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, Protocol

from latentbench.interfaces.text import normalize_text

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from latentbench.interfaces.dataset import Corpus, DataSummary
    from latentbench.interfaces.model import Similarity, Vectors

type OutputKind = Literal["vectors", "samples"]


@dataclass(frozen=True)
class Score:
    """One value computed by a metric.

    Attributes:
        value: The score.
        higher_is_better: Direction of the score.
        items: Per-item values, if `value` is their mean. Confidence intervals and tests use them.
        strata: Stratum index of each item, if `value` is the mean of the stratum means.
        paired: Whether all models and seeds have the same items. This holds for test texts, but
            not for generated samples.
        note: A sentence for the report, such as the name of the judge.
        stratum_names: Name of each stratum index, by which folds are pooled.
    """

    value: float
    higher_is_better: bool = True
    items: list[float] | None = None
    strata: list[int] | None = None
    paired: bool = True
    note: str = ""
    stratum_names: list[str] | None = None

    @classmethod
    def mean(
        cls,
        items: ArrayLike,
        *,
        strata: ArrayLike | None = None,
        higher_is_better: bool = True,
        paired: bool = True,
        note: str = "",
    ) -> Score:
        """Create a score that is the mean of per-item values.

        Args:
            items: One number or boolean per item.
            strata: One group key per item. If given, the score is the mean of the group means.
            higher_is_better: Direction of the score.
            paired: Whether all models and seeds have the same items.
            note: A sentence for the report.

        Returns:
            The score, with `items` rounded to six decimals. `value` uses the unrounded items.
        """
        import numpy as np

        values = np.asarray(items, dtype=float)
        rounded = values.round(6).tolist()
        if strata is None:
            return cls(fmean(values), higher_is_better, rounded, None, paired, note)
        # An object array, unlike a string array, does not pad every key to the longest one.
        names, stratum_ids = np.unique(np.asarray(strata, dtype=object), return_inverse=True)
        groups = np.split(values[np.argsort(stratum_ids)], np.bincount(stratum_ids).cumsum()[:-1])
        value = fmean(map(fmean, groups))
        keys = list(map(str, names))
        return cls(value, higher_is_better, rounded, stratum_ids.tolist(), paired, note, keys)


@dataclass(frozen=True)
class ScoreInfo:
    """Metadata that tells the report how to present a score. Its direction is in `Score`.

    Attributes:
        title: Name of the score in sentences and on axes.
        bounds: Minimum and maximum possible value. None means unbounded.
        chance: Expected value for a model that ignores its input.
        description: Definition of the score, for the report's legend.
        table: Title of the table that has the score's column. None means no such table.
        header: The two lines of the column header. The default is `title`.
        purpose: The use of a model that the score measures, such as `Classification`. The
            conclusions recommend a model for each purpose.
        in_summary: Whether the summary table has a column too. A primary score always has one.
        in_conclusions: Whether the conclusions also give this score of the best model.
        is_monitored: Whether `report --baseline` tests the score. It always tests a primary score.
        degeneracy_flag: A flag and a threshold, such as `("collapsed", 0.4)`. A model with a seed
            that is worse than the threshold is flagged, and not ranked on that kind of output.
        question: A question that the conclusions answer: yes for the ranked models that are
            significantly better than `chance`, and no if there are none.
        alert: A sentence that the conclusions state, such as why another score is missing. With
            one, no other score takes the place of a missing primary score.
        output: Kind of model output that was scored. The harness sets it.
    """

    title: str
    bounds: tuple[float | None, float | None] = (None, None)
    chance: float | None = None
    _: KW_ONLY
    description: str = ""
    table: str | None = "Other metrics"
    header: tuple[str, str] | None = None
    purpose: str | None = None
    in_summary: bool = False
    in_conclusions: bool = False
    is_monitored: bool = False
    degeneracy_flag: tuple[str, float] | None = None
    question: str = ""
    alert: str = ""
    output: OutputKind = "vectors"


@dataclass(frozen=True)
class Curve:
    """One model's line in a figure. Curves with the same title share a figure."""

    title: str
    x_label: str
    y_label: str
    points: list[tuple[float, float]]
    log_x: bool = False
    caption: str = ""


def compute_macro_average(items: Mapping[str, Collection[Any]], *, note: str = "") -> Score:
    """Return the unpaired mean over labels of each label's mean, given the items by label."""
    strata = [label for label in items for _ in items[label]]
    values = [value for label in items for value in items[label]]
    return Score.mean(values, strata=strata, paired=False, note=note)


def summarize_conformance(
    matches: Mapping[str, Collection[Any]],
    *,
    name: str = "conformance",
    note: str = "",
    samples: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Score]:
    """Convert a judge's per-sample decisions to conformance scores.

    Args:
        matches: For each requested label, one boolean per sample: whether the sample conforms.
        name: Name of the overall score.
        note: `Score.note` of every score.
        samples: The judged texts by label. If given, one without a letter or digit never conforms.

    Returns:
        The fraction of conforming samples for each label, as `NAME[LABEL]`, and the macro average
        of those fractions, as `NAME`.
    """
    if samples is not None:
        matches = {
            label: [
                bool(match and normalize_text(text))
                for match, text in zip(items, samples[label], strict=True)
            ]
            for label, items in matches.items()
        }
    return {name: compute_macro_average(matches, note=note)} | {
        f"{name}[{label}]": Score.mean(list(items), paired=False, note=note)
        for label, items in matches.items()
    }


@dataclass(frozen=True)
class LabelledVectors:
    """Vectors and labels of one split.

    Attributes:
        vectors: Dense or sparse matrix with one row per text.
        labels: One label per row.
    """

    vectors: Vectors
    labels: Sequence[str]


@dataclass(frozen=True)
class Encoded:
    """Input of a `VectorMetric`: the output of an encoder.

    Attributes:
        train: Vectors and labels of the training split.
        test: Vectors and labels of the test split.
        uses_labels: Whether the encoder was trained on the labels of `train`.
    """

    train: LabelledVectors
    test: LabelledVectors
    uses_labels: bool = False


@dataclass(frozen=True)
class MultiLabelVectors:
    """Vectors and labels of one split of the `multi-label` task.

    Attributes:
        vectors: Dense or sparse matrix with one row per text.
        label_sets: All labels of each row, which may be none.
    """

    vectors: Vectors
    label_sets: Sequence[Sequence[str]]


@dataclass(frozen=True)
class EncodedMultiLabel:
    """Input of a `MultiLabelMetric`.

    Attributes:
        train: Vectors and labels of the training split.
        test: Vectors and labels of the test split.
    """

    train: MultiLabelVectors
    test: MultiLabelVectors


@dataclass(frozen=True)
class EncodedPairs:
    """Input of a `PairMetric`: the test pairs.

    Attributes:
        vectors_a: Vector of each pair's first text.
        vectors_b: Vector of each pair's second text.
        scores: The dataset's score of each pair.
        is_binary: Whether every score of the dataset is 0 or 1.
    """

    vectors_a: Vectors
    vectors_b: Vectors
    scores: Sequence[float]
    is_binary: bool = False


@dataclass(frozen=True)
class EncodedQueries:
    """Input of a `QueryMetric`: the test queries and the documents that they search.

    Attributes:
        queries: Vector of each query.
        documents: Vector of each document.
        relevance: For each query, the positive grades by row of `documents`. There is at least one.
        similarity: The similarity function that the model declares.
    """

    queries: Vectors
    documents: Vectors
    relevance: Sequence[Mapping[int, float]]
    similarity: Similarity = "cosine"


@dataclass(frozen=True)
class Sampled:
    """Input of a `SampleMetric`: the output of a generator.

    Attributes:
        samples: Generated texts by requested label, without the labels that cannot be evaluated.
        corpus: The split corpus, including the splits that the generator did not receive.
    """

    samples: Mapping[str, Sequence[str]]
    corpus: Corpus


class VectorMetric(Protocol):
    """A metric for encoders on the `single-label` task. A dataclass's fields are its parameters."""

    def score_vectors(self, encoded: Encoded) -> Mapping[str, Score]:
        """Score the vectors of one trial.

        Args:
            encoded: Vectors and labels of the training and test splits.

        Returns:
            Scores by name. Name a per-label score `NAME[LABEL]`.
        """


class MultiLabelMetric(Protocol):
    """A metric for encoders on the `multi-label` task."""

    def score_multi_label(self, encoded: EncodedMultiLabel) -> Mapping[str, Score]:
        """Score the vectors of one trial.

        Args:
            encoded: Vectors and label sets of the training and test splits.

        Returns:
            Scores by name.
        """


class PairMetric(Protocol):
    """A metric for encoders on the `pair-similarity` task."""

    def score_pairs(self, encoded: EncodedPairs) -> Mapping[str, Score]:
        """Score the vectors of one trial.

        Args:
            encoded: Vectors and scores of the test pairs.

        Returns:
            Scores by name.
        """


class QueryMetric(Protocol):
    """A metric for encoders on the `query-retrieval` task."""

    def score_queries(self, encoded: EncodedQueries) -> Mapping[str, Score]:
        """Score the vectors of one trial.

        Args:
            encoded: Vectors of the test queries and the documents, and the relevance grades.

        Returns:
            Scores by name.
        """


class SampleMetric(Protocol):
    """A metric for generators. If it is a dataclass, its fields are its parameters."""

    def score_samples(self, sampled: Sampled) -> Mapping[str, Score]:
        """Score the samples of one trial.

        Args:
            sampled: Generated texts and the corpus.

        Returns:
            Scores by name. Name a per-label score `NAME[LABEL]`.
        """


class CalibratedMetric(Protocol):
    """A `SampleMetric` whose metadata depends on the corpus's texts."""

    def calibrate_scores(
        self, infos: dict[str, ScoreInfo], sampled: Sampled
    ) -> Mapping[str, ScoreInfo]:
        """Adapt the metadata to a corpus, such as a flag's threshold to how real text scores.

        Args:
            infos: The result of `describe_scores`.
            sampled: The argument of `score_samples`.

        Returns:
            Metadata by score name.
        """


class DescribedMetric(Protocol):
    """A metric that declares the metadata of its scores."""

    def describe_scores(self, data: DataSummary) -> Mapping[str, ScoreInfo]:
        """Declare how the report presents the metric's scores.

        Args:
            data: Counts of the scored corpus, from which chance levels can be computed.

        Returns:
            Metadata by score name. `NAME[LABEL]` scores inherit from `NAME`.
        """
