"""Macro-F1 and V-measure as means over items, against scikit-learn and the jackknife."""

import numpy as np
import pytest
from sklearn.metrics import f1_score, v_measure_score

from latentbench.metrics.clustering import _compute_v_measure_items
from latentbench.metrics.linear_probe import compute_f1_items


def compute_macro_f1_items(y_true, y_pred):
    return compute_f1_items(y_true[:, None], y_pred[:, None])["macro"]


def compute_macro_f1(y_true, y_pred):
    return f1_score(y_true, y_pred, average="macro")


@pytest.mark.parametrize(
    ("compute_items", "reference"),
    [(compute_macro_f1_items, compute_macro_f1), (_compute_v_measure_items, v_measure_score)],
)
def test_items_match_reference_score_and_jackknife_standard_deviation(compute_items, reference):
    rng, size = np.random.default_rng(0), 200
    y_true = rng.choice(3, size, p=[0.5, 0.3, 0.2])
    y_pred = np.where(rng.random(size) < 0.6, y_true, rng.choice(3, size))
    items = compute_items(y_true, y_pred)
    assert items.mean() == pytest.approx(reference(y_true, y_pred))
    jackknife = [reference(np.delete(y_true, n), np.delete(y_pred, n)) for n in range(size)]
    assert items.std() == pytest.approx(np.std(jackknife) * (size - 1), rel=0.05)
