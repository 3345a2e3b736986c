"""Cached loading of the pretrained networks that metrics use. Libraries are imported lazily."""

from functools import cache
from importlib.util import find_spec
from threading import Lock
from typing import Any

from latentbench import UsageError

LOCK = Lock()
"""Serializes loading and tokenization, which are not thread-safe."""


@cache
def _get_cached_revision(model: str) -> str:
    from latentbench_models.shared.pretrained.hub import get_revision

    return get_revision(model)


def get_metric_revision(model: str, metric_name: str) -> str:
    """Return the revision of `model`. Raises `UsageError` if transformers is not installed."""
    if not find_spec("transformers"):
        raise UsageError(f"{metric_name} requires the extra `pretrained`: pip install transformers")
    return _get_cached_revision(model)


@cache
def _load_cached_network(auto_class_name: str, model: str) -> tuple[Any, Any]:
    import transformers

    from latentbench_models.shared.pretrained.hub import fetch_model
    from latentbench_models.shared.pretrained.loading import load_transformer

    return load_transformer(getattr(transformers, auto_class_name), fetch_model(model), model)


def load_network(auto_class_name: str, model: str) -> tuple[Any, Any]:
    """Return the tokenizer and the network, loaded by the named `AutoModelFor...` class."""
    with LOCK:
        return _load_cached_network(auto_class_name, model)
