"""Multiple-comparison correction, and ranks that are based on significant differences."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from latentbench.stats.hypothesis_tests import ALPHA, Estimate, compute_mean_difference
from latentbench.stats.variance import SeedScores


def apply_holm_correction[K](tests: Mapping[K, Estimate]) -> set[K]:
    """Return the keys of the `tests` that are significant after the Holm-Bonferroni correction."""
    p_values = {key: test.p_value for key, test in tests.items() if test.p_value is not None}
    significant = set()
    for index, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        if p_values[key] > ALPHA / (len(p_values) - index):
            break
        significant.add(key)
    return significant


@dataclass(frozen=True)
class Ranking[K]:
    """Pairwise tests between models. Each model's tests are corrected as one family.

    Attributes:
        tests: `tests[a][b]` is the mean difference, which is positive if model `a` is better.
    """

    tests: Mapping[K, Mapping[K, Estimate]]

    @classmethod
    def from_scores(cls, scores: Mapping[K, SeedScores]) -> Ranking[K]:
        """Test every pair of models, given the scores by model."""
        tests: dict[K, dict[K, Estimate]] = {model: {} for model in scores}
        for a, b in combinations(scores, 2):
            test = tests[a][b] = compute_mean_difference(scores[a], scores[b])
            tests[b][a] = Estimate(-test.value, test.ci_half_width, test.p_value)
        return cls(tests)

    @cached_property
    def wins(self) -> set[tuple[K, K]]:
        """The `(winner, loser)` pairs that are significant among the loser's corrected tests."""
        return {
            (competitor, model)
            for model, model_tests in self.tests.items()
            for competitor in apply_holm_correction(model_tests)
            if model_tests[competitor].value < 0
        }

    def get_rank(self, model: K) -> int | None:
        """Return 1 + the number of significantly better models, or None without p-values."""
        if self.tests[model] and all(test.p_value is None for test in self.tests[model].values()):
            return None
        return 1 + sum((competitor, model) in self.wins for competitor in self.tests)
