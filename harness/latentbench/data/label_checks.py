"""Checks that the labels of a split corpus can be scored."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from latentbench.data.splits import InsufficientDataError
from latentbench.interfaces.dataset import Corpus
from latentbench.utils.formatting import format_labels


def check_supplied_labels(corpus: Corpus, get_labels: Callable[[Any], Sequence[str]]) -> None:
    """Check that the test and validation splits of an unsplit corpus share a label with training.

    Raises:
        InsufficientDataError: If one of them has examples, but no training label.
    """
    for split in filter(partial(getattr, corpus), ("test", "validation")):
        train, labels = (
            {x for e in getattr(corpus, s) for x in get_labels(e)} for s in ("train", split)
        )
        if train and train.isdisjoint(labels):
            raise InsufficientDataError(
                f"The {split} split must share a label with the training split, got the {split} "
                f"labels [{format_labels(labels)}] and the training labels "
                f"[{format_labels(train)}]. Use the same columns and spelling in each split, or "
                f"remove the {split} split if its labels are placeholders."
            )


def check_labels(corpus: Corpus, get_labels: Callable[[Any], Sequence[str]]) -> Corpus:
    """Return `corpus` with notes on the labels that a split lacks.

    Raises:
        InsufficientDataError: If the training split has fewer than 2 labels.
    """
    train, test = ({x for e in s for x in get_labels(e)} for s in (corpus.train, corpus.test))
    if len(train) < 2:
        raise InsufficientDataError(
            "Insufficient data: the training split must have at least 2 labels, got "
            f"{len(corpus.train)} texts with {len(train)} label(s)."
        )
    notes = [
        f"Labels with no {split} text ({len(labels):,}): {format_labels(labels)}."
        for split, labels in (("test", train - test), ("training", test - train))
        if labels
    ]
    return replace(corpus, notes=(*corpus.notes, *notes))
