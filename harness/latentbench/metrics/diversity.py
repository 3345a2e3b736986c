"""Novelty, diversity, copy rate and repetition of generated samples."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentbench.interfaces.dataset import DataSummary
from latentbench.interfaces.metric import Sampled, Score, ScoreInfo, compute_macro_average
from latentbench.interfaces.text import get_ngrams, normalize_text, sentences, tokenize
from latentbench.metrics.casing import apply_language_casing
from latentbench.metrics.references import sample_bigram_chains, select_real_texts

MIN_DIVERSITY = 0.4
"""Diversity below which a generator counts as mode-collapsed, on a large corpus."""
_MIN_NOVELTY = 0.15
_MAX_COPY_RATE = 0.2
_MAX_REPETITION = 0.1
_DISTINCT_ORDERS = (2, 3)
_CELLS_PER_BLOCK = 2**22
_MIN_PREFIX_TOKENS = 12
"""Minimum token count at which a prefix of a training sentence counts as a copy."""


class Diversity:
    """Similarity of samples to the training texts and to each other, and their repetition.

    `novelty` and `diversity` are 1 minus the maximum Jaccard similarity with a training text and
    with another sample of the same label. `copy_rate` is the fraction of samples that occur in the
    training data. `repetition` is the fraction of a sample's bigrams that repeat an earlier one.
    `distinct_2` and `distinct_3` are the fractions of all bigrams and trigrams that are distinct.
    """

    version = 2

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        info = partial(ScoreInfo, bounds=(0, 1), table="Generation")
        collapsed, repetitive = ("collapsed", MIN_DIVERSITY), ("repetitive", _MAX_REPETITION)
        return {
            "novelty": info(
                "novelty", header=("Novelty", ""), degeneracy_flag=("copying", _MIN_NOVELTY)
            ),
            "diversity": info(
                "diversity", header=("Diversity", ""), degeneracy_flag=collapsed, is_monitored=True
            ),
            "copy_rate": info(
                "copy rate", header=("Copy", "rate"), degeneracy_flag=("copying", _MAX_COPY_RATE)
            ),
            "repetition": info(
                "repetition", table="Overlap", header=("Repetition", ""), degeneracy_flag=repetitive
            ),
        } | {
            f"distinct_{n}": info(f"distinct-{n}", table="Overlap", header=(f"Distinct-{n}", ""))
            for n in _DISTINCT_ORDERS
        }

    def calibrate_scores(
        self, infos: dict[str, ScoreInfo], sampled: Sampled
    ) -> dict[str, ScoreInfo]:
        """Relax the thresholds for a small or formulaic corpus, but never to accept pure copies."""
        sampled = apply_language_casing(sampled)
        chain = self.score_samples(Sampled(sample_bigram_chains(sampled), sampled.corpus))
        real = select_real_texts(sampled.corpus.train, sampled.samples)
        repetitions = (_compute_repetition(text) for label in real for text in real[label])
        repetition = max(fmean(repetitions), chain["repetition"].value)
        novelty, diversity, copy_rate = (
            chain[name].value for name in ("novelty", "diversity", "copy_rate")
        )
        flags = {
            "novelty": ("copying", min(max(0.5 * novelty, 0.02), _MIN_NOVELTY)),
            "diversity": ("collapsed", min(max(0.7 * diversity, 0.001), MIN_DIVERSITY)),
            "copy_rate": ("copying", min(max(1.5 * copy_rate + 0.1, _MAX_COPY_RATE), 0.8)),
            "repetition": ("repetitive", max(2 * repetition, _MAX_REPETITION)),
        }
        return {name: replace(i, degeneracy_flag=flags.get(name)) for name, i in infos.items()}

    def score_samples(self, sampled: Sampled) -> dict[str, Score]:
        corpus, sampled = sampled.corpus, apply_language_casing(sampled)
        samples, train = sampled.samples, [row.text for row in sampled.corpus.train]
        texts = [text for label in samples for text in samples[label]]
        labels = [label for label in samples for _ in samples[label]]
        tokens = build_token_matrix([*texts, *train])
        novelty = 1 - _compute_max_jaccard(tokens[: len(texts)], tokens[len(texts) :])
        index = TrainingTextIndex([*(row.text for row in corpus.train), *corpus.unlabelled])
        mean = partial(Score.mean, strata=labels, paired=False)
        return {
            "novelty": mean(novelty),
            "diversity": Score(compute_diversity(samples)),
            "copy_rate": mean([text in index for text in texts], higher_is_better=False),
            "repetition": mean([_compute_repetition(t) for t in texts], higher_is_better=False),
        } | {f"distinct_{n}": Score(_compute_distinct_fraction(texts, n)) for n in _DISTINCT_ORDERS}


class TrainingTextIndex:
    """Membership test for normalized texts, their sentences, and long prefixes of either."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._keys = sorted({normalize_text(s) for text in texts for s in {text, *sentences(text)}})

    def __contains__(self, text: str) -> bool:
        key = normalize_text(text)
        index = bisect_left(self._keys, key)
        if not (key and index < len(self._keys) and self._keys[index].startswith(key)):
            return False
        return self._keys[index] == key or len(tokenize(text)) >= _MIN_PREFIX_TOKENS


def compute_diversity(samples: Mapping[str, Sequence[str]]) -> float:
    """Return the macro average of the Jaccard distance to the nearest sample of the same label."""
    matrices = {label: build_token_matrix(texts) for label, texts in samples.items()}
    distances = {label: 1 - _compute_max_jaccard(m, m) for label, m in matrices.items()}
    return compute_macro_average(distances).value


def build_token_matrix(texts: Sequence[str]) -> Any:
    """Return a binary text-by-token CSR matrix. Empty texts share a placeholder token."""
    from sklearn.feature_extraction.text import CountVectorizer

    vectorizer = CountVectorizer(analyzer=lambda text: tokenize(text) or [""], binary=True)
    return vectorizer.fit_transform(texts)


def iter_intersections(queries: Any, references: Any) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Yield blocks of query rows, each with its dense dot products with all references."""
    columns, block_size = references.T.tocsr(), max(1, _CELLS_PER_BLOCK // references.shape[0])
    for start in range(0, queries.shape[0], block_size):
        block = slice(start, start + block_size)
        yield block, (queries[block] @ columns).toarray()


def _compute_max_jaccard(queries: Any, references: Any) -> NDArray[np.float64]:
    """Return each query's maximum Jaccard similarity with a reference other than itself."""
    query_sizes, reference_sizes = np.diff(queries.indptr), np.diff(references.indptr)
    maxima = np.empty(len(query_sizes))
    for block, intersections in iter_intersections(queries, references):
        similarity = intersections / (query_sizes[block, None] + reference_sizes - intersections)
        if queries is references:
            np.fill_diagonal(similarity[:, block], 0)
        maxima[block] = similarity.max(axis=1)
    return maxima


def _compute_distinct_fraction(texts: Iterable[str], n: int) -> float:
    ngrams = [ngram for text in texts for ngram in get_ngrams(tokenize(text), n)]
    return len(set(ngrams)) / max(1, len(ngrams))


def _compute_repetition(text: str) -> float:
    bigrams = get_ngrams(tokenize(text), 2)
    return 1 - len(set(bigrams)) / len(bigrams) if bigrams else 0.0
