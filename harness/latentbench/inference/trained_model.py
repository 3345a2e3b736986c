"""A trained model in the caller's process."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from latentbench.interfaces.errors import Failure, UsageError, make_unknown_name_error
from latentbench.interfaces.model import Request, TextRole, Vectors
from latentbench.registry.model_factory import get_encoder
from latentbench.registry.secrets import remove_secrets
from latentbench.storage.schema import ModelInfo
from latentbench.utils.arrays import check_vectors
from latentbench.utils.atomic_files import read_directory

if TYPE_CHECKING:
    from latentbench.inference.model_directory import ModelSource
    from latentbench.metrics.linear_probe import Probe


class TrainedModel:
    """A trained model. It is thread-safe and picklable, and is a fitted scikit-learn transformer.

    Each method raises `UsageError` for an invalid argument or for something that the model cannot
    do, and `Failure` if the model's own code raises.

    Attributes:
        name: Experiment name of the model.
        labels: Labels of the training data, in the column order of `predict_proba`.
        column: Name of the text column of the training data, if it had one.
        task: Task type of the training data.
    """

    def __init__(
        self,
        info: ModelInfo,
        model: Any,
        source: ModelSource,
        load_classifier: Callable[[], Probe | None],
        resources: ExitStack,
    ) -> None:
        self.name, self.labels, self.column, self.task = (
            info.name,
            info.labels,
            info.text_column,
            info.task,
        )
        self._info, self._model, self._source = info, model, source
        self._load_classifier, self._resources, self._lock = (
            load_classifier,
            resources,
            threading.RLock(),
        )

    def __repr__(self) -> str:
        return f"TrainedModel({self.name!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        from latentbench.inference.loading import restore_trained_model

        with TemporaryDirectory() as directory:
            self.write_files(Path(directory))
            return restore_trained_model, (read_directory(Path(directory)), self._source.secrets)

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from latentbench.inference.text_encoder import TextEncoder

        return TextEncoder().__sklearn_tags__()

    def close(self) -> None:
        """Release the model's memory and temporary files. Garbage collection does the same."""
        with self._lock:
            self._model = None
            self._resources.close()

    def fit(self, texts: object = None, y: object = None) -> Self:
        """Do nothing, so that the trained model can be a step of a scikit-learn pipeline."""
        return self

    def encode(self, texts: Iterable[str]) -> Vectors:
        """Encode texts.

        Args:
            texts: One or more strings.

        Returns:
            A row for each text: a NumPy array, or a SciPy CSR array from a sparse model.
        """
        return self._encode_texts(texts, None)

    def encode_queries(self, texts: Iterable[str]) -> Vectors:
        """Like `encode`, for search queries."""
        return self._encode_texts(texts, "queries")

    def encode_documents(self, texts: Iterable[str]) -> Vectors:
        """Like `encode`, for the documents that queries search."""
        return self._encode_texts(texts, "documents")

    def transform(self, texts: Iterable[str]) -> Vectors:
        """The scikit-learn name of `encode`."""
        return self._encode_texts(texts, None)

    def predict(self, texts: Iterable[str]) -> list[Any]:
        """Classify texts with the linear probe that the report scored.

        Args:
            texts: One or more strings.

        Returns:
            A label for each text or, on the multi-label task, a list of labels.
        """
        return self.classifier.predict(self.encode(texts))

    def predict_proba(self, texts: Iterable[str]) -> NDArray[np.float64]:
        """Compute label probabilities.

        Args:
            texts: One or more strings.

        Returns:
            A row for each text, and a column for each of `labels`.
        """
        return self.classifier.predict_proba(self.encode(texts))

    def generate(
        self, label: object, count: int = 10, temperature: float = 1.0, seed: int = 0
    ) -> list[str]:
        """Generate texts for a label.

        Args:
            label: One of `labels`.
            count: Number of texts.
            temperature: Sampling temperature.
            seed: Sampling seed. The same seed gives the same texts.

        Returns:
            `count` strings.
        """
        if not self._info.generates:
            raise UsageError(f"{self.name} is not a generator: it has no `generate`.")
        if str(label) not in self.labels:
            raise make_unknown_name_error("label", str(label), self.labels)
        for name, value in (("count", count), ("temperature", temperature)):
            if not value > 0:
                raise UsageError(f"{name} must be > 0, got {value!r}.")
        request = Request(str(label), count, temperature, seed)
        return self._call_model(lambda model: list(map(str, model.generate(request))))

    @property
    def classifier(self) -> Probe:
        if (classifier := self._optional_classifier) is None:
            raise UsageError(
                f"{self.name} has no classifier: that needs an encoder and labelled texts."
            )
        return classifier

    def describe_state(self) -> dict[str, str]:
        """Return the plugin's own entries for the model card, by title."""
        return self._call_model(lambda model: dict(getattr(model, "describe_state", dict)()))

    def write_files(self, directory: Path) -> None:
        """Write a model directory that `latentbench.load` reads."""
        classifier = self._optional_classifier
        self._call_model(
            lambda model: self._source.write_files(directory, self._info, model, classifier)
        )

    @cached_property
    def _optional_classifier(self) -> Probe | None:
        with self._lock:
            return self._load_classifier()

    def _encode_texts(self, texts: Iterable[str], role: TextRole | None) -> Vectors:
        if not self._info.encodes:
            raise UsageError(f"{self.name} is not an encoder: it has no `encode`.")
        items = [] if isinstance(texts, str) or getattr(texts, "ndim", 1) != 1 else list(texts)
        if not (items and all(isinstance(text, str) for text in items)):
            raise UsageError("texts must be a list of one or more strings, with none missing.")
        return self._call_model(
            lambda model: check_vectors(get_encoder(model, role)(items), len(items))
        )

    def _call_model[T](self, call: Callable[[Any], T]) -> T:
        """Calls are serialized, since plugins and tokenizers need not be thread-safe."""
        with self._lock:
            if self._model is None:
                raise UsageError(f"{self.name} is closed.")
            with wrap_model_errors(self._source.model.secrets):
                return call(self._model)


@contextmanager
def wrap_model_errors(secrets: Iterable[str]) -> Iterator[None]:
    """Convert a model's exception to `Failure`, and remove `secrets` from its message."""
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        message = remove_secrets(str(error), secrets)
        cause = error if message == str(error) else None  # A traceback prints the cause's message.
        if not isinstance(error, UsageError):
            raise Failure("error", f"{type(error).__name__}: {message}") from cause
        if cause is None:
            raise UsageError(message) from None
        raise
