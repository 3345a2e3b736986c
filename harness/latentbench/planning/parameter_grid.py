"""The points of a parameter grid that a search evaluates."""

import math
from collections.abc import Mapping, Sequence
from random import Random

from latentbench.interfaces.errors import UsageError

_MAX_POINT_COUNT = 1_000_000


def sample_grid(grid: Mapping[str, Sequence[object]], budget: int) -> list[dict[str, object]]:
    """Return all points, or a fixed random sample of `budget`. An empty grid has one point."""
    size = math.prod(map(len, grid.values()))
    if size > _MAX_POINT_COUNT:
        raise UsageError(f"A grid has {size:,} points, and the limit is {_MAX_POINT_COUNT:,}.")
    return [_get_point(grid, i) for i in sorted(Random(0).sample(range(size), min(size, budget)))]


def _get_point(grid: Mapping[str, Sequence[object]], index: int) -> dict[str, object]:
    point = {}
    for name in sorted(grid):
        index, position = divmod(index, len(grid[name]))
        point[name] = grid[name][position]
    return point
