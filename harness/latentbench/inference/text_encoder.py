"""Any latentbench encoder as a scikit-learn transformer."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from latentbench.execution.model_inspection import inspect_model_in_process
from latentbench.execution.worker_client import ValidationCallbacks
from latentbench.inference.loading import load_trained_model
from latentbench.inference.model_directory import write_plugin
from latentbench.inference.training import fit_model, merge_splits
from latentbench.interfaces.dataset import Corpus, Row
from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.model import Similarity, Vectors
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader
from latentbench.storage.outputs import MODEL_DIRECTORY
from latentbench.storage.schema import ModelInfo


class TextEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """An unfitted scikit-learn transformer from texts to vectors.

    `fit` trains in a worker process, so it changes no global seed or thread setting. With class
    labels in `y`, a model selects its checkpoint by them; without, it keeps its last one.

    Args:
        model: An encoder, as `-m` names it: `"lsa"`, `"contrastive[dimensions=100]"` or
            `"file.py:Class"`.
        seed: Training seed.
        language: Language of the texts. By default it is detected.
        device: `auto`, `cpu` or `cuda`.
        **parameters: Parameters of the model. `set_params` and `GridSearchCV` can set any of them.

    Attributes:
        model_: The trained model, after `fit`.
    """

    def __init__(
        self,
        model: str = "contrastive",
        *,
        seed: int = 0,
        language: str | None = None,
        device: str = "auto",
        **parameters: Any,
    ) -> None:
        self.model, self.seed, self.language, self.device = model, seed, language, device
        self._parameters = parameters

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, with the model's parameters that were set."""
        return {**super().get_params(deep), **self._parameters}

    def set_params(self, **parameters: Any) -> Self:
        """Set constructor arguments and model parameters. `fit` validates the latter."""
        for name in parameters.keys() & super().get_params():
            setattr(self, name, parameters.pop(name))
        self._parameters = self._parameters | parameters
        return self

    def fit(self, X: Iterable[str], y: Any = None) -> Self:
        """Train the encoder on all of `X`.

        Args:
            X: Texts.
            y: Class labels. Only a model that declares `uses_labels` trains on them.

        Returns:
            This transformer.

        Raises:
            UsageError: If the model or a parameter is unknown, or the model needs labels.
            Failure: If the model raises.
        """
        config = PluginConfig.from_spec(self.model)
        config = replace(config, parameters=config.parameters | self._parameters)
        model = inspect_model_in_process(config, self.device)
        if "vectors" not in model.outputs:
            raise UsageError(f"model must be an encoder, got {self.model!r}.")
        if isinstance(X, str) or getattr(X, "ndim", 1) != 1:
            raise UsageError(
                f"X must be a one-dimensional sequence of texts, got a {type(X).__name__}."
            )
        texts = list(X)
        has_labels = y is not None and type_of_target(y) in ("binary", "multiclass")
        if model.uses_labels and not has_labels:
            raise UsageError(
                f"{self.model} trains on labels, so y must have a class for each text."
            )
        rows = [*map(Row, texts, map(str, y if has_labels else [""] * len(texts)), strict=True)]
        data = PluginConfig("X", "X", {"language": self.language}, instance=Corpus(rows))
        corpus = merge_splits(DatasetLoader.from_config(data).read_corpus())
        callbacks = ValidationCallbacks(corpus) if has_labels else _LastCheckpointCallbacks(corpus)
        resources = ExitStack()
        directory = Path(resources.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        fit_model(model, corpus, self.seed, directory / MODEL_DIRECTORY, callbacks)
        info = ModelInfo(
            config.plugin,
            config.plugin,
            {},
            self.seed,
            model.placement.precision,
            "single-label",
            [],
            None,
            True,
            False,
        )
        write_plugin(directory, info, model, [])
        self.model_ = load_trained_model(directory, config, device=self.device, resources=resources)
        return self

    def transform(self, X: Iterable[str]) -> Vectors:
        """Encode texts.

        Args:
            X: Texts.

        Returns:
            A dense or sparse matrix with a row for each text.
        """
        check_is_fitted(self, "model_")
        return self.model_.encode(X)


class _LastCheckpointCallbacks(ValidationCallbacks):
    """Without labels there is no validation score, so each checkpoint scores above the last."""

    def __init__(self, corpus: Corpus) -> None:
        super().__init__(corpus)
        self._scores = count()

    def score_vectors(self, train: Vectors, validation: Vectors, similarity: Similarity) -> float:
        return next(self._scores)
