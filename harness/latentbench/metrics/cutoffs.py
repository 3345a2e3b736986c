"""Retrieval cutoffs, given as fractions of the corpus. The papers call the fractions recalls."""

import math
from decimal import Decimal

FRACTIONS = (0.0001, 0.0002, 0.0005, 0.002, 0.01, 0.05, 0.2)


def compute_cutoff(fraction: float, corpus_size: int) -> int:
    """Return `fraction * corpus_size`, rounded half up, and at least 1."""
    return max(1, math.floor(Decimal(str(fraction)) * corpus_size + Decimal("0.5")))


def format_score_name(prefix: str, fraction: float) -> str:
    """Return the name of a score at a cutoff, such as `precision@0.0001`."""
    return f"{prefix}@{Decimal(str(fraction)):f}"
