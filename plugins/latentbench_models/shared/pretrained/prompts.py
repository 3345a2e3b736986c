"""The prompt parameters and the encoding methods of a pretrained encoder."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

from latentbench import TrainingData, parameter

type Role = Literal["query", "document"] | None


@dataclass(kw_only=True)
class PromptedEncoder(ABC):
    """An `AsymmetricEncoder` that prefixes each text with the prompt of its role."""

    prompt: str = parameter("", "Prefix for every text, such as 'query: ' for the E5 models.")
    query_prompt: str = parameter("", "Prefix for retrieval queries, instead of `prompt`.")
    document_prompt: str = parameter("", "Prefix for retrieval documents, instead of `prompt`.")

    pretrained = True

    def encode(self, texts: Sequence[str]) -> NDArray[Any]:
        return self._encode_texts(texts, None)

    def encode_queries(self, texts: Sequence[str]) -> NDArray[Any]:
        return self._encode_texts(texts, "query")

    def encode_documents(self, texts: Sequence[str]) -> NDArray[Any]:
        return self._encode_texts(texts, "document")

    @abstractmethod
    def _encode_texts(self, texts: Sequence[str], role: Role) -> NDArray[Any]: ...

    def _get_prompt(self, role: Role) -> str:
        prompts = {"query": self.query_prompt, "document": self.document_prompt, None: ""}
        return prompts[role] or self.prompt


def get_training_role(data: TrainingData) -> Role:
    """Return the role of `data.texts`."""
    return "document" if data.task == "query-retrieval" else None
