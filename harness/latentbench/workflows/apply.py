"""Applying a trained model to a file, in batches, so that the file may exceed memory."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from latentbench.inference.trained_model import TrainedModel
from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.model import TextRole
from latentbench.registry.spec_parser import parse_spec
from latentbench.storage.matrix_writer import write_matrix
from latentbench.utils.atomic_files import atomic_write
from latentbench.utils.formatting import escape_formula

_LABEL_SEPARATOR = ";"


def check_output_path(path: Path, suffixes: Sequence[str], input_spec: str | None = None) -> None:
    """Raise `UsageError` if `path` has another suffix, or would overwrite the input."""
    if path.suffix not in suffixes:
        raise UsageError(f"--out must end in {' or '.join(suffixes)}, got {path}.")
    input_path = Path(parse_spec(input_spec)[0]).expanduser() if input_spec else None
    if input_path and input_path.exists() and path.exists():
        is_inside = input_path.is_dir() and path.resolve().is_relative_to(input_path.resolve())
        if is_inside or path.samefile(input_path):
            raise UsageError(f"--out must not be an input file, got {path}.")


def write_embeddings(
    model: TrainedModel, batches: Iterable[list[str]], role: TextRole | None, path: Path
) -> tuple[int, int]:
    """Write a vector for each text, and return the shape of the matrix."""
    encode = getattr(model, f"encode_{role}" if role else "encode")
    return write_matrix(path, map(encode, batches))


def write_predictions(model: TrainedModel, batches: Iterable[list[str]], path: Path) -> int:
    """Write a CSV row for each text, and return the row count.

    `confidence` is the probability of the label or, of several labels, the lowest one.
    """
    classifier, row_count = model.classifier, 0
    columns = {label: index for index, label in enumerate(model.labels)}
    with _open_csv(path, ("text", "label", "confidence")) as writer:
        for texts in batches:
            vectors = model.encode(texts)
            rows = zip(
                texts, classifier.predict(vectors), classifier.predict_proba(vectors), strict=True
            )
            for text, prediction, probabilities in rows:
                labels = [prediction] if isinstance(prediction, str) else prediction
                confidence = min(
                    (probabilities[columns[x]] for x in labels), default=1 - probabilities.max()
                )
                cells = map(escape_formula, (text, _LABEL_SEPARATOR.join(labels)))
                writer.writerow([*cells, f"{confidence:.4f}"])
            row_count += len(texts)
    return row_count


def generate_samples(
    model: TrainedModel, labels: Sequence[str], count: int, temperature: float, seed: int
) -> Iterator[tuple[str, str]]:
    """Yield `count` (text, label) pairs for each label, each label with its own sampling seed."""
    for index, label in enumerate(labels):
        for text in model.generate(label, count, temperature, seed * len(labels) + index):
            yield text, label


def write_samples(samples: Iterable[tuple[str, str]], path: Path) -> None:
    """Write (text, label) pairs as a CSV file that `run -d` reads."""
    with _open_csv(path, ("text", "label")) as writer:
        writer.writerows(map(escape_formula, sample) for sample in samples)


@contextmanager
def _open_csv(path: Path, header: Sequence[str]) -> Iterator[Any]:
    with (
        atomic_write(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        yield writer
