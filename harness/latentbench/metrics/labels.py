"""Integer codes for labels. A string array would pad every label to the longest one."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from latentbench.interfaces.metric import LabelledVectors, MultiLabelVectors

type LabelledSplit = LabelledVectors | MultiLabelVectors


def get_label_sets(split: LabelledSplit) -> Sequence[Sequence[str]]:
    if isinstance(split, MultiLabelVectors):
        return split.label_sets
    return [(label,) for label in split.labels]


def encode_labels(labels: Sequence[str], names: Sequence[str]) -> NDArray[np.intp]:
    """Return the index in `names` of each label."""
    codes = {name: code for code, name in enumerate(names)}
    return np.array([codes[label] for label in labels], dtype=np.intp)


def build_indicator(label_sets: Sequence[Sequence[str]], names: Sequence[str]) -> sparse.csr_array:
    """Return a 0/1 matrix with a row for each label set and a column for each of `names`."""
    columns = encode_labels([label for labels in label_sets for label in labels], names)
    offsets = list(accumulate(map(len, label_sets), initial=0))
    return sparse.csr_array(
        (np.ones(len(columns)), columns, offsets), (len(label_sets), len(names))
    )


def group_rows_by_label(split: LabelledSplit) -> dict[str, NDArray[np.intp]]:
    """Return the row indices of each label, with the labels in sorted order."""
    rows = defaultdict(list)
    for row, labels in enumerate(get_label_sets(split)):
        for label in labels:
            rows[label].append(row)
    return {label: np.array(rows[label]) for label in sorted(rows)}


def select_labelled_rows(split: MultiLabelVectors) -> MultiLabelVectors:
    rows = [row for row, labels in enumerate(split.label_sets) if labels]
    return MultiLabelVectors(split.vectors[rows], [split.label_sets[row] for row in rows])
