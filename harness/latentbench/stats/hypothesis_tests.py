"""Confidence intervals and t-tests that combine seed variance and item variance."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from scipy.special import chdtri, stdtr, stdtrit

from latentbench.stats.variance import SeedScores, VarianceComponent, combine_variances

ALPHA = 0.05

type Bounds = tuple[float | None, float | None]

_MIN_STANDARD_ERROR = 1e-9
"""Lower bound that keeps floating-point rounding errors from being significant."""
_VARIANCE_CONFIDENCE = 0.8
"""Level of the upper confidence limit that weights each variance in the Satterthwaite equation.
With point estimates, three seeds that agree by chance would get the items' degrees of freedom."""


@dataclass(frozen=True)
class Estimate:
    """A mean or a mean difference, with its uncertainty.

    Attributes:
        value: Point estimate.
        ci_half_width: Half-width of the 95% confidence interval. None without a variance estimate.
        p_value: Two-sided p-value against zero. None without a variance estimate.
        bounds: Minimum and maximum possible value, to which `low` and `high` are clipped.
    """

    value: float
    ci_half_width: float | None = None
    p_value: float | None = None
    bounds: Bounds = (None, None)

    @property
    def low(self) -> float | None:
        if self.ci_half_width is None:
            return None
        limit, bound = self.value - self.ci_half_width, self.bounds[0]
        return limit if bound is None else max(limit, min(float(bound), self.value))

    @property
    def high(self) -> float | None:
        if self.ci_half_width is None:
            return None
        limit, bound = self.value + self.ci_half_width, self.bounds[1]
        return limit if bound is None else min(limit, max(float(bound), self.value))

    @property
    def is_significant(self) -> bool:
        """Whether `p_value <= ALPHA`, without a correction for multiple comparisons."""
        return self.p_value is not None and self.p_value <= ALPHA


def compute_estimate(scores: SeedScores, bounds: Bounds = (None, None)) -> Estimate:
    """Return the mean of `scores` with its confidence interval.

    Items that are all at a bound have no variance, so they get the exact binomial interval.
    """
    test = _run_t_test(scores.mean, [scores.seed_variance, scores.item_variance])
    (low, high), items = bounds, scores.seeds[0].items
    if items and low is not None and high is not None and scores.mean in bounds:
        test = replace(test, ci_half_width=(high - low) * (1 - (ALPHA / 2) ** (1 / len(items))))
    return replace(test, bounds=bounds)


def compute_mean_difference(first: SeedScores, second: SeedScores) -> Estimate:
    """Return the difference of the means, signed so that it is positive if `first` is better."""
    difference = (first.mean - second.mean) * (1 if first.higher_is_better else -1)
    components = [first.seed_variance, second.seed_variance]
    for scores, other in ((first, second), (second, first)):
        if scores.has_single_seed and (variance := other.seed_variance):
            # Under the null hypothesis, the single seed has the variance of one seed of `other`.
            total = variance.value * (1 + len(other.seeds))
            components = [VarianceComponent(total, variance.degrees_of_freedom)]
    return _run_t_test(difference, [*components, *first.compute_difference_variances(second)])


def _run_t_test(value: float, components: Iterable[VarianceComponent | None]) -> Estimate:
    """Test `value` against zero. Its variance is the sum of the `components` that are not None."""
    if not (available := [component for component in components if component]):
        return Estimate(value)
    weighted = [
        VarianceComponent(value * df / float(chdtri(df, _VARIANCE_CONFIDENCE)), df)
        for value, df in available
    ]
    df = combine_variances(weighted).degrees_of_freedom
    standard_error = math.sqrt(sum(component.value for component in available))
    statistic = abs(value) / max(standard_error, _MIN_STANDARD_ERROR)
    ci_half_width = float(stdtrit(df, 1 - ALPHA / 2)) * standard_error
    return Estimate(value, ci_half_width, 2 * float(stdtr(df, -statistic)))
