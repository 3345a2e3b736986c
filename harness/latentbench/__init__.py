"""Public API of latentbench: the plugin interfaces, and the entry points `run` and `load`."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if sys.platform == "win32":
    raise ImportError(
        "latentbench requires Linux or macOS, because it controls trials with POSIX process "
        "groups. On Windows, run it in WSL: https://learn.microsoft.com/windows/wsl/install"
    )

from latentbench.data.download import Download
from latentbench.data.readers.table import normalize_cell
from latentbench.interfaces.dataset import (
    Corpus,
    Dataset,
    DataSummary,
    MultiLabelRow,
    Query,
    Row,
    TextPair,
)
from latentbench.interfaces.errors import Failure, UsageError
from latentbench.interfaces.framework import Framework, Placement
from latentbench.interfaces.hooks import hookimpl
from latentbench.interfaces.metric import (
    CalibratedMetric,
    DescribedMetric,
    Encoded,
    EncodedMultiLabel,
    EncodedPairs,
    EncodedQueries,
    LabelledVectors,
    MultiLabelMetric,
    MultiLabelVectors,
    PairMetric,
    QueryMetric,
    Sampled,
    SampleMetric,
    Score,
    ScoreInfo,
    VectorMetric,
    summarize_conformance,
)
from latentbench.interfaces.model import (
    AsymmetricEncoder,
    Context,
    Encoder,
    Generator,
    Request,
    Revised,
    Storable,
    TrainingData,
    Vectors,
)
from latentbench.interfaces.parameters import parameter
from latentbench.interfaces.text import detokenize, sentences, tokenize, words

if TYPE_CHECKING:
    from latentbench.api import export, load, run
    from latentbench.inference.text_encoder import TextEncoder

__all__ = [
    "AsymmetricEncoder",
    "CalibratedMetric",
    "Context",
    "Corpus",
    "DataSummary",
    "Dataset",
    "DescribedMetric",
    "Download",
    "Encoded",
    "EncodedMultiLabel",
    "EncodedPairs",
    "EncodedQueries",
    "Encoder",
    "Failure",
    "Framework",
    "Generator",
    "LabelledVectors",
    "MultiLabelMetric",
    "MultiLabelRow",
    "MultiLabelVectors",
    "PairMetric",
    "Placement",
    "Query",
    "QueryMetric",
    "Request",
    "Revised",
    "Row",
    "SampleMetric",
    "Sampled",
    "Score",
    "ScoreInfo",
    "Storable",
    "TextEncoder",
    "TextPair",
    "TrainingData",
    "UsageError",
    "VectorMetric",
    "Vectors",
    "detokenize",
    "export",
    "hookimpl",
    "load",
    "normalize_cell",
    "parameter",
    "run",
    "sentences",
    "summarize_conformance",
    "tokenize",
    "words",
]


def __getattr__(name: str) -> object:
    """Import the names that depend on the whole harness lazily."""
    if name in ("export", "load", "run"):
        return getattr(import_module("latentbench.api"), name)
    if name == "TextEncoder":
        return getattr(import_module("latentbench.inference.text_encoder"), name)
    raise AttributeError(f"module 'latentbench' has no attribute '{name}'")
