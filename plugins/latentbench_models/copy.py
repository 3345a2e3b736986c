from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from random import Random

from latentbench import Context, Request, TrainingData
from latentbench_models.shared.serialization import load_state, save_state


class Copy:
    """Returns training texts of the requested label: the reference for generators and the judge."""

    uses_labels = True

    def fit(self, data: TrainingData, context: Context) -> None:
        assert data.labels is not None
        self._examples, self._context = list(zip(data.texts, data.labels, strict=True)), context

    def generate(self, request: Request) -> Sequence[str]:
        """Sample without replacement, and repeat texts only if `request.count` exceeds them."""
        texts = [text for text, label in self._examples if label == request.label]
        if len(texts) < request.count:
            self._context.note("Some labels have fewer texts than samples, which lowers diversity.")
        Random(request.seed).shuffle(texts)
        return list(islice(cycle(texts), request.count))

    def save(self, folder: Path) -> None:
        save_state(folder, {}, examples=self._examples)

    def load(self, folder: Path, context: Context) -> None:
        self._examples, self._context = load_state(folder)[1]["examples"], context
