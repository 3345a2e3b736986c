"""The effect of generated samples on a classifier of real text."""

import numpy as np
from numpy.typing import NDArray

from latentbench.interfaces.dataset import DataSummary, Row
from latentbench.interfaces.metric import Sampled, Score, ScoreInfo
from latentbench.metrics.casing import apply_language_casing
from latentbench.metrics.judge import Judge
from latentbench.metrics.linear_probe import compute_f1_items


class Augmentation:
    """Test macro-F1 gained by adding the samples to a classifier's real training texts.

    Both classifiers have the judge's type, with class weights, and the samples' labels.
    """

    version = 1

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        info = ScoreInfo(
            "augmentation gain",
            (-1, 1),
            chance=0,
            description="Augmentation gain is the test macro-F1 of a class-weighted classifier "
            "fitted on real and generated texts, minus that of one fitted on real texts alone.",
            table="Generation",
            header=("Augment.", "gain"),
            question="Do generated texts improve a classifier over real texts with class weights?",
        )
        return {"augmentation_gain": info}

    def score_samples(self, sampled: Sampled) -> dict[str, Score]:
        sampled = apply_language_casing(sampled)
        samples, corpus = sampled.samples, sampled.corpus
        train, test = ([r for r in s if r.label in samples] for s in (corpus.train, corpus.test))
        if min(len({row.label for row in rows}) for rows in (train, test)) < 2:
            return {}

        def compute_items(rows: list[Row]) -> NDArray[np.float64]:
            predicted = Judge(rows).predict([row.text for row in test]).tolist()
            return compute_f1_items([[row.label] for row in test], [[x] for x in predicted])[
                "macro"
            ]

        generated = [Row(text, label) for label in samples for text in samples[label]]
        gains = compute_items([*train, *generated]) - compute_items(train)
        return {"augmentation_gain": Score.mean(gains)}
