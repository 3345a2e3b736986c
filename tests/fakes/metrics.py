from dataclasses import dataclass

import numpy as np

from latentbench import Score, ScoreInfo


@dataclass
class DimensionMetric:
    multiplier: int = 1

    def score_vectors(self, encoded):
        width = encoded.test.vectors.shape[1] * self.multiplier
        return {"width": Score(width, higher_is_better=False)}


class NearestNeighborError:
    """A lower-is-better metric that declares its score's metadata."""

    def score_vectors(self, encoded):
        train, test = encoded.train, encoded.test
        nearest_indices = np.asarray((test.vectors @ train.vectors.T).argmax(axis=1)).ravel()
        errors = np.asarray(train.labels)[nearest_indices] != np.asarray(test.labels)
        return {"neighbor_error": Score.mean(errors, higher_is_better=False)}

    def describe_scores(self, data):
        chance = 1 - 1 / len(data.label_counts["test"])
        return {"neighbor_error": ScoreInfo("1-NN error", bounds=(0, 1), chance=chance)}
