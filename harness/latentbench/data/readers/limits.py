"""Size limits above which an input is rejected."""

from typing import NamedTuple

from latentbench.interfaces.errors import UsageError


class Limit(NamedTuple):
    maximum: int
    unit: str

    def check_size(self, size: int, source: str) -> None:
        """Raise `UsageError` if `size`, which may be a running total, exceeds the maximum."""
        if size > self.maximum:
            limit = f"{self.maximum:,} {self.unit}"
            raise UsageError(f"{source} exceeds the limit of {limit}: got at least {size:,}.")


BYTES = Limit(1_000_000_000, "uncompressed bytes")
ROWS = Limit(2_000_000, "rows")
CELLS = Limit(50_000_000, "cells")
CHARACTERS = Limit(2_000_000, "characters")
LABELS = Limit(10_000, "labels")
