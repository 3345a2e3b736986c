"""Validation scores for checkpoint selection and parameter search. They use no test data."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean

from latentbench.interfaces.dataset import Row
from latentbench.interfaces.metric import LabelledVectors, Sampled, Score
from latentbench.interfaces.model import Vectors
from latentbench.metrics.casing import normalize_row_case, normalize_sample_case
from latentbench.metrics.cutoffs import FRACTIONS, compute_cutoff
from latentbench.metrics.diversity import MIN_DIVERSITY, TrainingTextIndex, compute_diversity
from latentbench.metrics.judge import get_judge
from latentbench.metrics.labels import LabelledSplit
from latentbench.metrics.perplexity import compute_perplexity
from latentbench.metrics.similarity_search import count_hits

_MIN_LABEL_TEXT_COUNT = 5


class ValidationScorer:
    """Implementation of `Context.validate_vectors` and `Context.validate_samples`."""

    def __init__(
        self, train: Sequence[Row], validation: Sequence[Row], language: str = "english"
    ) -> None:
        self._train, self._validation, self._language = train, validation, language

    def score_vectors(self, train: Vectors, validation: Vectors, *_: object) -> float:
        """Return the mean retrieval precision, with the validation vectors as queries."""
        return compute_mean_precision(
            LabelledVectors(train, [row.label for row in self._train]),
            LabelledVectors(validation, [row.label for row in self._validation]),
        )

    def score_samples(self, samples: Mapping[str, Sequence[str]]) -> dict[str, float]:
        """Return sample scores from the validation judge, which is fitted on no held-out text.

        The means omit labels with fewer than `_MIN_LABEL_TEXT_COUNT` training texts.
        """
        samples = normalize_sample_case(samples, self._language)
        train, validation = (
            normalize_row_case(s, self._language) for s in (self._train, self._validation)
        )
        scores = get_judge((*train, *validation)).score_conformance(samples)
        counts = Counter(row.label for row in train)
        frequent = {x: texts for x, texts in samples.items() if counts[x] >= _MIN_LABEL_TEXT_COUNT}
        samples = frequent or samples
        return {name: score.value for name, score in scores.items()} | {
            "conformance": fmean(scores[f"conformance[{label}]"].value for label in samples),
            "diversity": compute_diversity(samples),
            "perplexity": compute_perplexity(samples, validation),
            "copy_rate": fmean(text in self._index for texts in samples.values() for text in texts),
        }

    @cached_property
    def _index(self) -> TrainingTextIndex:
        return TrainingTextIndex(row.text for row in self._train)


class GeneratorObjective:
    """Objective of a generator's parameter search. The test split must hold validation data."""

    version = 2

    def score_samples(self, sampled: Sampled) -> dict[str, Score]:
        """Return conformance minus copy rate, minus 1 if diversity is below `MIN_DIVERSITY`."""
        corpus = sampled.corpus
        scorer = ValidationScorer(corpus.train, corpus.validation, corpus.language)
        scores = scorer.score_samples(sampled.samples)
        penalty = scores["copy_rate"] + (scores["diversity"] < MIN_DIVERSITY)
        return {"validation": Score(scores["conformance"] - penalty)}


def compute_mean_precision(train: LabelledSplit, validation: LabelledSplit) -> float:
    """Return precision averaged over `FRACTIONS`, which has lower variance than at one cutoff."""
    cutoffs = [compute_cutoff(fraction, train.vectors.shape[0]) for fraction in FRACTIONS]
    return fmean((count_hits(train, validation, cutoffs).at_cutoffs / cutoffs).ravel())
