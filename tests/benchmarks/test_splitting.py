"""Near-duplicate detection, language detection and splitting, whose time must grow linearly."""

import random
import time

import pytest

from latentbench import Corpus, Row
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader


@pytest.mark.benchmark(group="splitting a user's corpus", timer=time.process_time)
@pytest.mark.parametrize("row_count", [100_000, 1_000_000])
@pytest.mark.parametrize("template_length", [0, 30])
def test_splitting(benchmark, polarity, row_count, template_length):
    """Each text occurs twice, with a different last word, after a template that all texts share."""
    rng = random.Random(0)
    words = [word for row in polarity.train for word in row.text.split()]
    template = " ".join(words[:template_length])
    texts = (" ".join(rng.choices(words, k=20)) for _ in range(row_count // 2))
    rows = [
        Row(f"{template} {text} {name}", str(index % 5))
        for index, text in enumerate(texts)
        for name in ("Ann", "Bob")
    ]
    benchmark.pedantic(DatasetLoader(PluginConfig("data", "data"), Corpus(rows)).load)
