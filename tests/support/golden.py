"""Golden outputs, which tie a version number to the outputs of that version."""

import json
import os
from pathlib import Path
from random import Random

import numpy as np
import pytest

from latentbench import (
    Corpus,
    Encoded,
    EncodedMultiLabel,
    EncodedPairs,
    EncodedQueries,
    LabelledVectors,
    MultiLabelVectors,
    Row,
    Sampled,
)
from latentbench.planning.metrics import METRIC_METHODS

GOLDEN_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "golden"
UPDATE_COMMAND = "UPDATE_GOLDEN=1 pytest tests/harness/test_versions.py"
TOLERANCE = 1e-4
"""Above the rounding differences between CPUs."""

LABEL_WORDS = {
    "positive": ["good", "warm", "funny", "moving", "clever"],
    "negative": ["bad", "dull", "slow", "stupid", "empty"],
}
SHARED_WORDS = [
    "the",
    "a",
    "film",
    "story",
    "is",
    "was",
    "and",
    "but",
    "very",
    "not",
    "cast",
    "plot",
    "it",
    ",",
    "with",
]


def check_golden(name, version, outputs):
    """Assert that `outputs`, a flat dictionary, equals what is stored for this `version`."""
    path = GOLDEN_DIRECTORY / f"{name}.json"
    stored = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {"version": 0}
    if os.environ.get("UPDATE_GOLDEN") and version > stored["version"]:
        stored = {"version": version, "outputs": outputs}
        path.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")
    assert stored["version"] == version, (
        f"{name} has no golden outputs for version {version}. Write them with: {UPDATE_COMMAND}"
    )
    expected = {
        key: value if isinstance(value, str) else pytest.approx(value, TOLERANCE, TOLERANCE)
        for key, value in stored["outputs"].items()
    }
    assert outputs == expected, (
        f"The outputs of {name} have changed, so cached results are invalid. Increment its "
        f"version, then run: {UPDATE_COMMAND}"
    )


def make_rows(seed, rows_per_label, length=8):
    rng = Random(seed)
    vocabulary = SHARED_WORDS * 2 + [word for words in LABEL_WORDS.values() for word in words]
    return [
        Row(" ".join(rng.choices(vocabulary + words * 2, k=length)) + " .", label)
        for label, words in LABEL_WORDS.items()
        for _ in range(rows_per_label)
    ]


def make_corpus():
    return Corpus(make_rows(0, 60), make_rows(1, 30), make_rows(2, 20), reserve=make_rows(3, 30))


def make_encoded():
    def make_vectors(seed, row_count):
        rng, classes = Random(seed), np.arange(row_count) % 3
        noise = np.array([[rng.uniform(-1, 1) for _ in range(6)] for _ in classes])
        return LabelledVectors(np.eye(6)[classes] * 1.5 + noise, [f"label{c}" for c in classes])

    return Encoded(make_vectors(0, 120), make_vectors(1, 60))


def make_multi_label():
    def add_label(split):
        extras = (["extra"] * int(row[5] > 0.4) for row in split.vectors)
        return MultiLabelVectors(
            split.vectors, [[x, *e] for x, e in zip(split.labels, extras, strict=True)]
        )

    return EncodedMultiLabel(add_label(make_encoded().train), add_label(make_encoded().test))


def make_pairs():
    vectors, others = make_encoded().test.vectors, np.arange(60) // 2
    return EncodedPairs(
        vectors, make_encoded().train.vectors[others], others % 3 == np.arange(60) % 3, True
    )


def make_queries():
    relevance = [{row: 2, row + 30: 1, row + 31: 1} for row in range(60)]
    return EncodedQueries(make_encoded().test.vectors, make_encoded().train.vectors, relevance)


def make_sampled():
    corpus = make_corpus()
    rows = [*make_rows(4, 36, length=7), *corpus.train[::15]]
    samples = {label: [row.text for row in rows if row.label == label] for label in LABEL_WORDS}
    return Sampled(samples, corpus)


METRIC_INPUTS = {
    "score_vectors": make_encoded,
    "score_multi_label": make_multi_label,
    "score_pairs": make_pairs,
    "score_queries": make_queries,
    "score_samples": make_sampled,
}
"""The function that creates the golden input of each metric method."""


def check_metric_golden(name, metric):
    outputs = {}
    for method in (method for method in METRIC_METHODS if hasattr(metric, method)):
        assert method in METRIC_INPUTS, f"Add an input for {method} to METRIC_INPUTS in {__file__}."
        for score_name, score in getattr(metric, method)(METRIC_INPUTS[method]()).items():
            outputs[f"{method} {score_name}"] = round(float(score.value), 6)
            if score.items is not None:  # The items determine intervals and tests.
                outputs[f"{method} {score_name} spread"] = round(float(np.std(score.items)), 6)
    check_golden(name, metric.version, outputs)
