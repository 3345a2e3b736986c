"""Checks that samples are comparable to the corpus's real text."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from random import Random
from statistics import fmean, pstdev

import numpy as np

from latentbench.interfaces.dataset import Corpus, DataSummary
from latentbench.interfaces.metric import Sampled, Score, ScoreInfo
from latentbench.interfaces.text import get_ngrams, tokenize
from latentbench.metrics.casing import apply_language_casing
from latentbench.metrics.diversity import build_token_matrix, iter_intersections
from latentbench.metrics.judge import get_judge_rows
from latentbench.metrics.perplexity import fit_language_model
from latentbench.metrics.references import (
    Samples,
    sample_bigram_chains,
    select_real_texts,
)

type TokenLists = Sequence[Sequence[str]]

_MAX_TEXT_COUNT = 1000
_MAX_ORDER_TOKENS = 50
_MIN_RELATIVE_ORDER_GAIN = 0.25
_MIN_REAL_ORDER_Z_SCORE = 5
"""Below this, real text has no measurable word order, and samples need none."""

_MIN_KEYWORD_RATIO = 2.5
_OVERUSE_FACTOR = 5
_MIN_FRAME_FREQUENCY = 0.05
_MIN_FRAME_TOKENS = 3
_MIN_TEMPLATE_FREQUENCY = 0.01
_MIN_NEAR_COPY_OVERLAP = 0.7
_MIN_NEAR_COPY_TOKENS = 4
_MIN_LENGTH_RATIO = 0.4
"""A long text contains the words of a much shorter one by chance."""

_RATES = {
    "junk_rate": ("junk rate", "disfluent", 0.1),
    "stray_keyword_rate": ("stray keyword rate", "keyword stuffing", 0.13),
    "keyword_overuse": ("keyword overuse", "keyword stuffing", 0.1),
    "template_rate": ("template rate", "templated", 0.35),
    "near_copy_rate": ("near-copy rate", "copying", 0.3),
}
"""Title, flag and margin. The threshold is that fraction of the way from the reference to 1."""


class Degeneracy:
    """Disfluency, keyword stuffing, templates and near-copies, with thresholds from real text."""

    version = 1

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        info = partial(ScoreInfo, table="Degeneracy checks")
        rates = {name: info(title, (0, 1)) for name, (title, *_) in _RATES.items()}
        return {"word_order": info("word order")} | rates

    def calibrate_scores(
        self, infos: dict[str, ScoreInfo], sampled: Sampled
    ) -> dict[str, ScoreInfo]:
        """Add the flags. A rate's reference is the higher of test text's and a bigram chain's."""
        sampled = apply_language_casing(sampled)
        corpus, samples, flags = sampled.corpus, sampled.samples, {}
        texts = select_real_texts(corpus.test, samples), sample_bigram_chains(sampled)
        references = [_compute_rates(reference, corpus) for reference in texts if reference]
        for name, (_, flag, margin) in _RATES.items():
            rate = max(rates[name] for rates in references)
            flags[name] = flag, rate + margin * (1 - rate)
        gains = _compute_order_gains(select_real_texts(corpus.train, samples), corpus)
        if fmean(gains) > _MIN_REAL_ORDER_Z_SCORE * pstdev(gains) / math.sqrt(len(gains)):
            flags["word_order"] = "disfluent", _MIN_RELATIVE_ORDER_GAIN * fmean(gains)
        return {name: replace(i, degeneracy_flag=flags.get(name)) for name, i in infos.items()}

    def score_samples(self, sampled: Sampled) -> dict[str, Score]:
        sampled = apply_language_casing(sampled)
        gains = _compute_order_gains(sampled.samples, sampled.corpus)
        rates = _compute_rates(sampled.samples, sampled.corpus)
        return {"word_order": Score.mean(gains, paired=False)} | {
            name: Score(rate, higher_is_better=False) for name, rate in rates.items()
        }


def _select_texts(samples: Samples) -> list[str]:
    """Return a fixed random subset of at most `_MAX_TEXT_COUNT` texts of all labels."""
    texts = [text for label in samples for text in samples[label]]
    return Random(0).sample(texts, min(len(texts), _MAX_TEXT_COUNT))


def _compute_order_gains(samples: Samples, corpus: Corpus) -> list[float]:
    """Return by how many nats per token each text is more probable than a permutation of it.

    The language model has seen no training text. The first and the last token are not permuted,
    so that a final period does not count as word order.
    """
    model, rng, gains = fit_language_model(get_judge_rows(corpus)), Random(0), []
    for text in _select_texts(samples):
        tokens = tokenize(text)[:_MAX_ORDER_TOKENS]
        shuffled = tokens.copy()
        shuffled[1:-1] = rng.sample(tokens[1:-1], len(tokens[1:-1]))
        surprisals = [fmean(model.compute_surprisals(t)) for t in (shuffled, tokens)]
        gains.append(surprisals[0] - surprisals[1])
    return gains


def _compute_rates(samples: Samples, corpus: Corpus) -> dict[str, float]:
    label_counts, bigrams = defaultdict[str, Counter[str]](Counter), set[tuple[str, str]]()
    for text, label in corpus.train:
        label_counts[label].update(tokens := tokenize(text))
        bigrams.update(pairwise(["", *tokens, ""]))
    corpus_counts = Counter(
        token for counts in label_counts.values() for token in counts.elements()
    )
    sequences = {label: [*map(tokenize, texts)] for label, texts in samples.items()}
    keywords = {label: _find_keywords(label_counts[label], corpus_counts) for label in samples}
    counts = Counter(token for texts in sequences.values() for tokens in texts for token in tokens)
    received = [row.text for row in (*corpus.train, *corpus.validation)]
    return {
        "junk_rate": _compute_junk_rate(counts, corpus_counts),
        "stray_keyword_rate": fmean(
            _compute_stray_rate(sequences[label], keywords[label], bigrams) for label in samples
        ),
        "keyword_overuse": fmean(_compute_overuse(sequences[x], keywords[x]) for x in samples),
        "template_rate": fmean(map(_compute_template_rate, sequences.values())),
        "near_copy_rate": _compute_near_copy_rate(_select_texts(samples), received),
    }


def _compute_junk_rate(counts: Counter[str], vocabulary: Collection[str]) -> float:
    """Return the fraction of tokens with mostly character trigrams that `vocabulary` lacks."""

    def get_trigrams(token: str) -> list[tuple[str, ...]]:
        return get_ngrams(f" {token} ", 3)

    known = {trigram for token in vocabulary for trigram in get_trigrams(token)}
    junk = (t for t in counts if fmean(trigram in known for trigram in get_trigrams(t)) < 0.5)
    return sum(counts[token] for token in junk) / max(1, counts.total())


def _find_keywords(label_counts: Counter[str], corpus_counts: Counter[str]) -> dict[str, float]:
    """Return the frequency of each token that is much more frequent in a label than in others."""
    size = label_counts.total()
    other_size = corpus_counts.total() - size
    return {
        token: count / size
        for token, count in label_counts.items()
        if count > 1
        if count * other_size >= _MIN_KEYWORD_RATIO * (corpus_counts[token] - count + 1) * size
    }


def _compute_stray_rate(
    texts: TokenLists, keywords: Collection[str], bigrams: Collection[tuple[str, str]]
) -> float:
    """Return the fraction of tokens that are keywords with neither neighbor in `bigrams`.

    An honest generator that is steered to a label has many keywords too, but in their contexts.
    """
    count = sum(
        trigram[1] in keywords and not any(bigram in bigrams for bigram in pairwise(trigram))
        for tokens in texts
        for trigram in get_ngrams(["", *tokens, ""], 3)
    )
    return count / max(1, sum(map(len, texts)))


def _compute_overuse(texts: TokenLists, keywords: Mapping[str, float]) -> float:
    """Return the total by which keywords exceed `_OVERUSE_FACTOR` times their real frequency."""
    counts = Counter(token for tokens in texts for token in tokens)
    size = max(1, counts.total())
    return sum(max(0.0, counts[k] / size - _OVERUSE_FACTOR * rate) for k, rate in keywords.items())


def _compute_template_rate(texts: TokenLists) -> float:
    """Return the fraction of distinct texts with a common frame, the sequence of common tokens."""
    sequences = set(map(tuple, texts))
    frequencies = Counter(token for tokens in sequences for token in set(tokens))
    min_count = max(3, _MIN_FRAME_FREQUENCY * len(sequences))
    frames = Counter(tuple(t for t in s if frequencies[t] >= min_count) for s in sequences)
    min_count = max(2, _MIN_TEMPLATE_FREQUENCY * len(sequences))
    common = (
        n for frame, n in frames.items() if len(frame) >= _MIN_FRAME_TOKENS and n >= min_count
    )
    return sum(common) / len(sequences)


def _compute_near_copy_rate(texts: Sequence[str], sources: Sequence[str]) -> float:
    """Return the fraction of texts that have most of a source's tokens, or mostly its tokens.

    Tokens are weighted by inverse document frequency, and their order is ignored.
    """
    matrix = build_token_matrix([*texts, *sources]).astype(np.float32)
    queries, references = matrix[: len(texts)], matrix[len(texts) :]
    frequencies = np.ravel(references.sum(axis=0))
    weights = 0.5 + np.log((1 + len(sources)) / (1 + frequencies))
    query_sizes, reference_sizes = queries @ weights, references @ weights
    count = 0
    for (block, overlaps), (_, token_counts) in zip(
        iter_intersections(queries.multiply(weights).tocsr(), references),
        iter_intersections(queries, references),
        strict=True,
    ):
        rows, columns = np.nonzero(token_counts >= _MIN_NEAR_COPY_TOKENS)
        sizes = np.stack([query_sizes[block][rows], reference_sizes[columns]])
        size = np.maximum(sizes.min(axis=0), _MIN_LENGTH_RATIO * sizes.max(axis=0))
        count += len(np.unique(rows[overlaps[rows, columns] >= _MIN_NEAR_COPY_OVERLAP * size]))
    return count / len(texts)
