"""Checks of a model. Each docstring is the advice that is printed after a failure."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import SkipTest

import numpy as np

from latentbench.utils.atomic_files import read_directory
from latentbench.workflows.checks.model_fixture import ModelFixture, assert_true, to_dense

_EDGE_CASE_TEXTS = ["", " \n", "qzxv wvzq", "東京 🙂 straße", "?!", "so long " * 2000]
_PICKLE_HEADERS = tuple(bytes([0x80, protocol]) for protocol in (2, 3, 4, 5))
_TOLERANCE = 1e-4
_BATCH_TOLERANCES = {"float32": _TOLERANCE, "bfloat16": 0.05}
"""Another batch shape changes the order of rounding, and bfloat16 has 8 significant bits."""


def check_fit(fixture: ModelFixture) -> None:
    """`fit(self, data, context)` must run. `latentbench debug` shows where it fails."""
    fixture.worker.get_stats()


def check_vector_shape(fixture: ModelFixture) -> None:
    """Return a matrix of finite numbers with a row for each text, and fix its width in `fit`."""
    _skip_unless("vectors" in fixture.model.outputs, "encode")
    many, one = (fixture.worker.encode(t).shape[1] for t in (fixture.texts, fixture.texts[:1]))
    assert_true(many == one, f"Many texts get {many} dimensions, and one {one}")


def check_batch_invariance(fixture: ModelFixture) -> None:
    """Do not update state in `encode`; disable dropout and batch statistics; mask padding."""
    _skip_unless("vectors" in fixture.model.outputs, "encode")
    batch = to_dense(fixture.worker.encode(fixture.texts))
    for index, text in list(enumerate(fixture.texts))[::-4]:
        single = to_dense(fixture.worker.encode([text]))[0]
        tolerance = _BATCH_TOLERANCES[fixture.model.placement.precision]
        assert_true(
            _is_close(batch[index], single, tolerance), "A text's vector depends on its batch"
        )


def check_edge_case_texts(fixture: ModelFixture) -> None:
    """Return a finite vector, such as zeros, for any string. Check for division by zero."""
    _skip_unless("vectors" in fixture.model.outputs, "encode")
    fixture.worker.encode(_EDGE_CASE_TEXTS)
    fixture.worker.encode([""])


def check_samples(fixture: ModelFixture) -> None:
    """Return `request.count` non-empty strings for each label of `data.labels`."""
    _skip_unless("samples" in fixture.model.outputs, "generate")
    for label, texts in fixture.worker.generate(fixture.requests).items():
        assert_true(any(map(str.strip, texts)), f"Every sample for {label!r} is empty")


def check_request_seed(fixture: ModelFixture) -> None:
    """Sample from a random number generator that is seeded with `request.seed`."""
    _skip_unless("samples" in fixture.model.outputs, "generate")
    first, second = (fixture.worker.generate(fixture.requests) for _ in range(2))
    assert_true(first == second, "One request gave different samples")


def check_input_unchanged(fixture: ModelFixture) -> None:
    """Copy a list before you shuffle, sort or edit it."""
    methods = fixture.worker.get_stats().mutating_methods
    assert_true(not methods, f"`{methods and methods[0]}` modified its texts or labels")


def check_training_seed(fixture: ModelFixture) -> None:
    """Seed every random number generator with `context.seed`. A model that declares
    `deterministic` must give the same result for any seed."""
    second = fixture.fit_worker(seed=int(fixture.model.deterministic))
    _assert_same_outputs(fixture.initial_outputs, fixture.collect_outputs(second), "A second fit")


def check_save_and_load(fixture: ModelFixture) -> None:
    """`save(self, folder)` must write all fitted state as safetensors, .npy or JSON, and
    `load(self, folder, context)` must restore it."""
    _skip_unless(fixture.model.is_storable, "save` and `load")
    with TemporaryDirectory() as directory:
        fixture.worker.save(Path(directory))
        for name, content in read_directory(Path(directory)).items():
            is_pickle = content.startswith(_PICKLE_HEADERS) and content.endswith(b".")
            assert_true(not is_pickle, f"{name} is a pickle, which can run code when it is loaded")
        loaded = fixture.create_worker(seed=1)
        loaded.load(Path(directory))
        expected, actual = (fixture.collect_outputs(w) for w in (fixture.worker, loaded))
        _assert_same_outputs(expected, actual, "The loaded model")


MODEL_CHECKS = {
    "fits": check_fit,
    "vectors_have_one_shape_and_are_finite": check_vector_shape,
    "a_vector_does_not_depend_on_its_batch": check_batch_invariance,
    "encodes_empty_and_unseen_text": check_edge_case_texts,
    "generates_every_label": check_samples,
    "the_same_request_gives_the_same_samples": check_request_seed,
    "leaves_its_input_unchanged": check_input_unchanged,
    "the_same_seed_gives_the_same_result": check_training_seed,
    "saves_and_loads": check_save_and_load,
}
"""The checks by their public names."""


def _skip_unless(has_method: bool, method: str) -> None:
    if not has_method:
        raise SkipTest(f"the model has no `{method}`")


def _assert_same_outputs(expected: dict[str, Any], actual: dict[str, Any], subject: str) -> None:
    for kind, value in actual.items():
        message = f"fails: {value}" if isinstance(value, str) else f"gives other {kind}"
        assert_true(_is_close(expected[kind], value), f"{subject} {message}")


def _is_close(first: Any, second: Any, tolerance: float = _TOLERANCE) -> bool:
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return type(first) is type(second) and bool(first == second)
    max_error = tolerance * np.abs(first).max()
    return first.shape == second.shape and bool(np.abs(first - second).max() <= max_error)
