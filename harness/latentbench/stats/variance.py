"""Variance of a mean score, decomposed into a seed component and an item component."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentbench.interfaces.metric import Score


class VarianceComponent(NamedTuple):
    """Contribution of one source of randomness to the variance of a mean."""

    value: float
    degrees_of_freedom: float


@dataclass(frozen=True)
class SeedScores:
    """Values of one score for one model on one dataset.

    Attributes:
        seeds: One score per seed.
        deterministic: Whether the score is independent of the seed.
    """

    seeds: Sequence[Score]
    deterministic: bool = False

    @classmethod
    def from_constant(cls, value: float) -> SeedScores:
        """Wrap a value that has no uncertainty, such as a chance level."""
        return cls([Score(value)], deterministic=True)

    @cached_property
    def mean(self) -> float:
        return fmean(score.value for score in self.seeds)

    @property
    def higher_is_better(self) -> bool:
        return self.seeds[0].higher_is_better

    @property
    def has_single_seed(self) -> bool:
        """Whether a stochastic model has only one seed, so that its seed variance is unknown."""
        return len(self.seeds) == 1 and not self.deterministic

    @cached_property
    def seed_variance(self) -> VarianceComponent | None:
        """Variance of the mean due to the seeds. None for fewer than two seeds."""
        if (count := len(self.seeds)) < 2:
            return None
        variance = sum((score.value - self.mean) ** 2 for score in self.seeds) / (count - 1)
        return VarianceComponent(variance / count, count - 1)

    @cached_property
    def item_variance(self) -> VarianceComponent | None:
        """Variance of the mean due to item sampling. None if a seed has fewer than two items."""
        if self._item_means is not None:
            return _estimate_variance(self._item_means, self._strata)
        per_seed = [_estimate_variance(np.array(s.items or []), _get_strata(s)) for s in self.seeds]
        if len(components := [c for c in per_seed if c]) < len(per_seed):
            return None
        variance = fmean(c.value for c in components) / len(components)
        return VarianceComponent(variance, sum(c.degrees_of_freedom for c in components))

    def compute_difference_variances(self, other: SeedScores) -> list[VarianceComponent | None]:
        """Return the item variances of the difference of the means: one if paired, or else two."""
        same_strata = self._strata == other._strata
        if same_strata and self._item_means is not None and other._item_means is not None:
            return [_estimate_variance(self._item_means - other._item_means, self._strata)]
        return [self.item_variance, other.item_variance]

    @cached_property
    def _item_means(self) -> NDArray[np.float64] | None:
        """Each item's mean over seeds. None unless every seed was scored on the same items."""
        count = len(self.seeds[0].items or [])
        if count and all(s.paired and len(s.items or []) == count for s in self.seeds):
            return np.asarray(
                np.array([s.items for s in self.seeds], float).sum(axis=0) / len(self.seeds)
            )
        return None

    @cached_property
    def _strata(self) -> list[int]:
        return _get_strata(self.seeds[0])


def _get_strata(score: Score) -> list[int]:
    """Return the zero-based stratum index of each item."""
    indices = {stratum: index for index, stratum in enumerate(sorted({*(score.strata or ())}))}
    return [indices[stratum] for stratum in score.strata or ()] or [0] * len(score.items or ())


def _estimate_variance(items: NDArray[np.float64], strata: list[int]) -> VarianceComponent | None:
    """Return the variance of the macro average. Single-item strata use the overall variance."""
    if (count := len(items)) < 2:
        return None
    deviations = items - items.sum() / count
    overall_variance = float(deviations @ deviations) / (count - 1)
    if not any(strata):
        return VarianceComponent(overall_variance / count, count - 1)
    sizes = np.bincount(strata)
    deviations = items - (np.bincount(strata, items) / sizes)[strata]
    dfs = np.where(sizes > 1, sizes - 1, count - 1)
    variances = np.where(sizes > 1, np.bincount(strata, deviations**2) / dfs, overall_variance)
    values = variances / sizes / len(sizes) ** 2
    return combine_variances([*map(VarianceComponent, values.tolist(), dfs.tolist(), strict=True)])


def combine_variances(components: Sequence[VarianceComponent]) -> VarianceComponent:
    """Return the sum, with the degrees of freedom of the Satterthwaite equation."""
    if not (total := sum(component.value for component in components)):
        return VarianceComponent(0.0, sum(df for _, df in components))
    return VarianceComponent(total, 1 / sum((value / total) ** 2 / df for value, df in components))
