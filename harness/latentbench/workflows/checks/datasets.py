"""Checks of a dataset. Each docstring is the advice that is printed after a failure."""

from latentbench.interfaces.errors import UsageError
from latentbench.planning.datasets import DatasetLoader
from latentbench.workflows.checks.model_fixture import assert_true


def check_load(loader: DatasetLoader) -> None:
    """`load` must return a `Corpus` of texts with at least two labels."""
    try:
        loader.load()
    except UsageError as error:
        raise AssertionError(error) from None


def check_determinism(loader: DatasetLoader) -> None:
    """Use a fixed seed for any random sample or split in `load`."""
    first, second = (loader.load().summary.checksum for _ in range(2))
    assert_true(first == second, "A second load gave other rows")


def check_label_coverage(loader: DatasetLoader) -> None:
    """Spell each label identically in every split, and give each label training texts."""
    counts = loader.load().summary.label_counts
    missing = sorted((counts["validation"] | counts["test"]).keys() - counts["train"])
    assert_true(not missing, f"No training text has the label(s) {', '.join(missing[:5])}")


def check_empty_texts(loader: DatasetLoader) -> None:
    """Remove those rows."""
    dataset = loader.load()
    examples = (*dataset.corpus.train, *dataset.corpus.validation, *dataset.corpus.test)
    count = sum(not text.strip() for e in examples for text in dataset.task.get_texts(e))
    assert_true(not count, f"{count} text(s) are empty")


DATASET_CHECKS = {
    "loads_and_splits": check_load,
    "loads_the_same_twice": check_determinism,
    "every_label_is_in_training": check_label_coverage,
    "no_text_is_empty": check_empty_texts,
}
"""The checks by their public names."""
