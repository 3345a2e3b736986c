"""Language-specific lowercasing, applied once so that the generation metrics need no language."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from latentbench.interfaces.dataset import Row
from latentbench.interfaces.metric import Sampled
from latentbench.interfaces.text import apply_case_rules


def apply_language_casing(sampled: Sampled) -> Sampled:
    """Return `sampled` with the letters lowercased that `tokenize` would lowercase incorrectly."""
    corpus, language = sampled.corpus, sampled.corpus.language
    splits: Any = {
        name: normalize_row_case(getattr(corpus, name), language)
        for name in ("train", "validation", "test", "reserve")
    }
    samples = normalize_sample_case(sampled.samples, language)
    return replace(sampled, samples=samples, corpus=replace(corpus, **splits))


def normalize_row_case(rows: Sequence[Row], language: str) -> tuple[Row, ...]:
    return tuple(Row(apply_case_rules(text, language), label) for text, label in rows)


def normalize_sample_case(
    samples: Mapping[str, Sequence[str]], language: str
) -> dict[str, list[str]]:
    return {
        label: [apply_case_rules(text, language) for text in texts]
        for label, texts in samples.items()
    }
