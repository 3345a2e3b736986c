"""Adapter from a scikit-learn text transformer or pipeline to the model interface."""

import ast
import inspect
import math
from annotationlib import Format
from collections.abc import Sequence
from dataclasses import field, make_dataclass
from typing import Any, ClassVar

from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from latentbench.interfaces.model import Context, TrainingData, Vectors


class _SklearnAdapter:
    prototype: ClassVar[Any]
    defaults: ClassVar[dict[str, object]]

    def __post_init__(self) -> None:
        overrides = {
            name: _parse_literal(getattr(self, name))
            for name, default in self.defaults.items()
            if getattr(self, name) != default
        }
        vars(self).update(overrides)
        self._estimator = clone(self.prototype, safe=False)
        if overrides:
            self._estimator.set_params(**overrides)

    def fit(self, data: TrainingData, context: Context) -> None:
        self._estimator.fit(data.texts, *([data.labels] if data.labels else []))

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self._estimator.transform(texts)


def make_model_class(estimator: Any) -> type:
    """Return a model class whose fields are the estimator's literal parameters."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    defaults = {
        n: value for n, value in parameters.items() if n.isidentifier() and _is_literal(value)
    }
    steps = [step for step in (estimator, *parameters.values()) if hasattr(step, "fit")]
    return make_dataclass(
        type(estimator).__name__,
        [(name, Any, field(default=value)) for name, value in defaults.items()],
        bases=(_SklearnAdapter,),
        namespace={
            "__doc__": f"A scikit-learn {type(estimator).__name__}.",
            "prototype": staticmethod(estimator),
            "defaults": defaults,
            "uses_labels": getattr(estimator, "uses_labels", any(map(_needs_labels, steps))),
            "deterministic": getattr(estimator, "deterministic", False),
            "pretrained": getattr(estimator, "pretrained", False),
        },
    )


def _needs_labels(step: Any) -> bool:
    """Return whether `fit` needs `y`. The tags of a selector with `score_func` do not say so."""
    y = inspect.signature(step.fit, annotation_format=Format.STRING).parameters.get("y")
    requires_target = isinstance(step, BaseEstimator) and get_tags(step).target_tags.required
    return (
        requires_target or hasattr(step, "score_func") or (y is not None and y.default is y.empty)
    )


def _is_literal(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_literal, value))
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, int | str)


def _parse_literal(value: object) -> object:
    """Parse a string option as a Python literal, since estimators declare no parameter types."""
    if isinstance(value, list):
        return tuple(map(_parse_literal, value))
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value.capitalize() if value in ("true", "false") else value)
    except ValueError, SyntaxError:
        return value
