"""Model protocols, and the inputs that a model receives.

A model is a class with `fit` and one or both of `encode` and `generate`. If it is a dataclass, its
fields are its parameters. It may also implement `Storable` and `Revised`, and may set these class
attributes, whose defaults are false or empty:

- `uses_labels`: `fit` receives the training labels.
- `uses_pairs`: `fit` receives `TrainingData.pairs` on the tasks that have no labels.
- `deterministic`: The output does not depend on the seed, so one trial covers all seeds.
- `mixed_precision`: The model computes in `Context.precision`.
- `pretrained`: The model was trained on text from outside the dataset.
- `external_compute`: The vectors are computed elsewhere, so no time, memory or size is reported.
- `brief`: Parameter overrides that shorten training to seconds, for `latentbench check`.

An encoder may also implement `AsymmetricEncoder`, and set `similarity` to one of `Similarity`, at
the latest in `fit` or `load`. Query retrieval uses both. The default similarity is `cosine`.

A model may define `prepare_resources(language)` to download files. It runs before `fit` and is not
timed. `fit` may set the string `resolved_model` to the name of the pretrained model that it loaded.
`describe_state()` may return entries for the model card of an export, as a dictionary by title.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from scipy.sparse import sparray

    from latentbench.interfaces.dataset import TextPair

type Vectors = NDArray[Any] | sparray
"""Dense or sparse matrix with one row per text."""

type Similarity = Literal["cosine", "dot", "euclidean", "manhattan"]
type TextRole = Literal["queries", "documents"]


@dataclass(frozen=True)
class TrainingData:
    """Input of `fit`. The order of the texts is independent of their labels.

    Attributes:
        texts: Texts of the training split. For query retrieval, the documents.
        labels: One label per text if the model declares `uses_labels`, otherwise None. Of a text
            with several labels, it is the rarest, and of a text with none, the empty string.
        unlabelled: Additional training texts that have no label.
        validation_texts: Texts for checkpoint selection. A model must not train on them.
        language: Name of a Snowball stemmer, or `none`.
        label_sets: All labels of each text, on the multi-label task with `uses_labels`.
        pairs: Scored training pairs, if the model declares `uses_pairs`. For query retrieval, each
            is a query, a relevant document and its grade.
        task: Name of the task type.
    """

    texts: Sequence[str]
    labels: Sequence[str] | None = None
    unlabelled: Sequence[str] = ()
    validation_texts: Sequence[str] = ()
    language: str = "english"
    label_sets: Sequence[Sequence[str]] | None = None
    pairs: Sequence[TextPair] = ()
    task: str = "single-label"


class Context(Protocol):
    """Seed, device and callbacks that the harness passes to `fit` and `load`.

    Attributes:
        seed: Seed of the trial.
        device: `cpu` or `cuda`.
        precision: `float32`. It can be `bfloat16` if the model declares `mixed_precision`.
    """

    seed: int
    device: str
    precision: str

    def progress(self, done: float, **measures: float) -> None:
        """Report training progress.

        Args:
            done: Completed fraction of the training, from 0 to 1.
            **measures: Named values, such as losses, to append to the training curve.
        """

    def note(self, text: str) -> None:
        """Add a note about this fit to the report.

        Args:
            text: Text of the note.
        """

    def validate_vectors(self, train: Vectors, validation: Vectors) -> float:
        """Score vectors on the validation split, for checkpoint selection.

        Args:
            train: Vectors of `TrainingData.texts`.
            validation: Vectors of `TrainingData.validation_texts`.

        Returns:
            The task's validation score, where higher is better. For labelled texts it is the
            retrieval precision, averaged over the default cutoffs.

        Raises:
            ValueError: If a matrix has the wrong shape, or a value is not a finite real number.
        """

    def validate_samples(self, samples: Mapping[str, Sequence[str]]) -> Mapping[str, float]:
        """Score samples with the validation judge, which is fitted on no test data.

        Use the scores for checkpoint selection only, never as a reward or to filter samples.

        Args:
            samples: Generated texts by requested label.

        Returns:
            `conformance`, `conformance[LABEL]`, `diversity`, `copy_rate` and `perplexity`.

        Raises:
            ValueError: If `samples` is empty, or a label has no samples.
        """


@dataclass(frozen=True)
class Request:
    """Input of `generate`.

    Attributes:
        label: Label that the texts should have.
        count: Number of texts to generate.
        temperature: Sampling temperature. 1 samples from the unmodified distribution.
        seed: Sampling seed. Equal requests must return equal texts.
    """

    label: str
    count: int
    temperature: float = 1.0
    seed: int = 0


class Encoder(Protocol):
    """A model that maps texts to vectors."""

    def fit(self, data: TrainingData, context: Context) -> None:
        """Train the model.

        Args:
            data: Training and validation texts.
            context: Seed, device and callbacks of the trial.
        """

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Compute a vector for each text.

        Args:
            texts: Texts to encode.

        Returns:
            A matrix of finite real numbers, of shape `(len(texts), dimensions)`.
        """


class AsymmetricEncoder(Encoder, Protocol):
    """An encoder that tells queries from documents. Each method defaults to `encode`."""

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        """Like `encode`, for the queries of query retrieval."""

    def encode_documents(self, texts: Sequence[str]) -> Vectors:
        """Like `encode`, for the documents of query retrieval."""


class Generator(Protocol):
    """A model that generates texts conditioned on a label. It must declare `uses_labels`."""

    def fit(self, data: TrainingData, context: Context) -> None:
        """Train the model.

        Args:
            data: Training texts with their labels, and validation texts.
            context: Seed, device and callbacks of the trial.
        """

    def generate(self, request: Request) -> Sequence[str]:
        """Sample texts for one label.

        Args:
            request: Label, number of texts, temperature and seed.

        Returns:
            Exactly `request.count` texts.
        """


class Storable(Protocol):
    """A model whose trained state can be saved and loaded."""

    def save(self, folder: Path) -> None:
        """Write the trained state in a format that contains no code, so not as a pickle.

        Args:
            folder: Existing empty directory to write to.
        """

    def load(self, folder: Path, context: Context) -> None:
        """Restore the trained state. Called instead of `fit`, with the same model parameters.

        Args:
            folder: Directory that `save` wrote.
            context: Seed, device and callbacks.
        """


class Revised(Protocol):
    """A model or metric that depends on an external resource, such as weights on a hub."""

    def revision(self) -> str:
        """Identify the version of the resource. Called on every run, as part of the cache key.

        Returns:
            A string that changes whenever the resource changes.
        """
