import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import openai
from numpy.typing import NDArray

from latentbench import Context, TrainingData, UsageError, parameter
from latentbench_models.shared.pretrained.prompts import PromptedEncoder, Role, get_training_role
from latentbench_models.shared.pretrained.vector_cache import VectorCache
from latentbench_models.shared.serialization import load_state, save_state

_DEFAULT_URL = "https://api.openai.com/v1"
_KEY_VARIABLE = "OPENAI_API_KEY"
_MAX_REQUEST_BYTES = 300_000  # OpenAI's limit is as many tokens, and a token has at least one byte
_LENGTH_ERROR = re.compile(r"context length|too long|too large|max.*token|token.*(limit|max)", re.I)
_MIN_TRUNCATED_LENGTH = 64
_TRUNCATION_FACTOR = 0.75


@dataclass
class OpenAi(PromptedEncoder):
    """Vectors from an OpenAI-compatible embeddings endpoint, hosted or local.

    It sends the dataset's texts to the endpoint, with the key in OPENAI_API_KEY. Vectors are
    cached by text, so no text is requested twice.
    """

    model: str = parameter("text-embedding-3-small", "Name of the model at the endpoint.")
    base_url: str = parameter("", "URL of the API; by default OPENAI_BASE_URL, or OpenAI's.")
    dimensions: int = parameter(0, "Number of dimensions to request; 0 is the model's own.", ge=0)
    batch_size: int = parameter(256, "Maximum number of texts per request.", ge=1, le=2048)
    max_retries: int = parameter(8, "Retries after a rate limit, server error or timeout.", ge=0)

    deterministic = True
    external_compute = True

    def __post_init__(self) -> None:
        self._url = (self.base_url or os.environ.get("OPENAI_BASE_URL") or _DEFAULT_URL).rstrip("/")
        url = urlsplit(self._url)
        if url.scheme not in ("http", "https") or not url.hostname or url.username or url.query:
            raise ValueError(
                "base_url must be an http or https URL without credentials or a query, such as "
                f"http://localhost:11434/v1. Put the key in {_KEY_VARIABLE}."
            )
        self._usage = Counter[str]()
        self._note: Callable[[str], None] | None = None

    def revision(self) -> str:
        return sha256(self._url.encode()).hexdigest()[:16]  # the URL may come from the environment

    def fit(self, data: TrainingData, context: Context) -> None:
        text = self._get_prompt(get_training_role(data)) + next(filter(str.strip, data.texts))
        self._dimension_count, self._note = len(self._fetch_vectors([text])[text]), context.note

    def save(self, folder: Path) -> None:
        save_state(folder, {}, url=self._url, dimension_count=self._dimension_count)

    def load(self, folder: Path, context: Context) -> None:
        _, metadata = load_state(folder)
        self._url, self._dimension_count = metadata["url"], metadata["dimension_count"]

    def describe_state(self) -> dict[str, str]:
        return {"Endpoint": f"the model SENDS its input texts and {_KEY_VARIABLE} to {self._url}"}

    def _encode_texts(self, texts: Sequence[str], role: Role) -> NDArray[Any]:
        prompt, zeros = self._get_prompt(role), np.zeros(self._dimension_count, np.float32)
        vectors = self._fetch_vectors([prompt + text for text in texts if text.strip()])
        if self._note and len(texts) > 1:
            self._note(self._format_usage(len(texts)))
            self._usage.clear()
        return np.array([vectors.get(prompt + text, zeros) for text in texts])

    def _format_usage(self, text_count: int) -> str:
        usage = self._usage
        return (
            f"Requested {usage['texts']:,} of {text_count:,} texts, with {usage['tokens']:,} tokens"
            + (f", and truncated {usage['truncated']:,}" if usage["truncated"] else "")
            + (
                "; the others were cached, repeated or empty."
                if usage["texts"] < text_count
                else "."
            )
        )

    def _fetch_vectors(self, texts: Sequence[str]) -> dict[str, NDArray[np.float32]]:
        """Return the vectors by text, requesting only those that are not cached."""
        store = VectorCache(repr([self._url, self.model, self.dimensions]))
        vectors = store.get_vectors(distinct := dict.fromkeys(texts))
        for batch in _iter_batches((t for t in distinct if t not in vectors), self.batch_size):
            with store.create_lock():  # another trial may be requesting the same texts
                vectors |= store.get_vectors(batch)
                for received in self._iter_responses([t for t in batch if t not in vectors]):
                    store.add_vectors(received)
                    vectors |= received
        return vectors

    def _iter_responses(
        self, texts: Sequence[str], max_length: int | None = None
    ) -> Iterator[dict[str, NDArray[np.float32]]]:
        """Request `texts`. If the endpoint finds them too long, bisect them and then truncate."""
        if not texts:
            return
        inputs = [text[:max_length] for text in texts]
        try:
            vectors = self._request_vectors(inputs)
        except openai.APIError as error:
            status = getattr(error, "status_code", None)
            is_too_long = status in (400, 413, 422) and _LENGTH_ERROR.search(error.message)
            if is_too_long and len(texts) > 1:
                yield from self._iter_responses(texts[: len(texts) // 2])
                yield from self._iter_responses(texts[len(texts) // 2 :])
            elif is_too_long and len(inputs[0]) > _MIN_TRUNCATED_LENGTH:
                yield from self._iter_responses(texts, int(len(inputs[0]) * _TRUNCATION_FACTOR))
            else:
                # The log shows the cause, and a response about the key may quote the key.
                cause = None if status in (401, 403) else error
                raise self._convert_error(status) from cause
        else:
            self._usage.update(texts=len(texts), truncated=max_length is not None)
            yield dict(zip(texts, vectors, strict=True))

    def _request_vectors(self, texts: list[str]) -> NDArray[np.float32]:
        key = os.environ.get(_KEY_VARIABLE)
        if not key and self._url == _DEFAULT_URL:
            raise UsageError(f"openai needs the environment variable {_KEY_VARIABLE}, or base_url.")
        client = _get_client(self._url, key or "none", self.max_retries)  # local servers need none
        response = client.embeddings.create(
            model=self.model, input=texts, dimensions=self.dimensions or openai.omit
        )
        items = sorted(response.data, key=lambda item: item.index)
        vectors = np.array([item.embedding for item in items], np.float32)
        if len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise UsageError(f"The endpoint did not return {len(texts)} finite vectors.")
        self._usage["tokens"] += getattr(response.usage, "prompt_tokens", None) or 0
        return vectors

    def _convert_error(self, status: int | None) -> UsageError:
        """Return an error without the response body, which may quote the key or a text."""
        if status is None:
            return UsageError("Cannot connect to the embeddings endpoint. Check base_url.")
        advice_by_status: dict[int, str] = {
            HTTPStatus.UNAUTHORIZED: f"Check the environment variable {_KEY_VARIABLE}.",
            HTTPStatus.NOT_FOUND: "Check model, and that base_url includes the path, such as /v1.",
            HTTPStatus.TOO_MANY_REQUESTS: "Check the quota, and run again to resume.",
        }
        advice = advice_by_status.get(status, "The log has its response.")
        return UsageError(f"The endpoint returned status {status} for '{self.model}'. {advice}")


@cache
def _get_client(url: str, key: str, max_retries: int) -> openai.OpenAI:
    """Return a shared client. It is not an attribute, so a pickled model contains no key."""
    return openai.OpenAI(base_url=url, api_key=key, max_retries=max_retries)


def _iter_batches(texts: Iterable[str], max_count: int) -> Iterator[list[str]]:
    batch, byte_count = list[str](), 0
    for text in texts:
        size = len(text.encode())
        if batch and (len(batch) == max_count or byte_count + size > _MAX_REQUEST_BYTES):
            yield batch
            batch, byte_count = [], 0
        batch.append(text)
        byte_count += size
    if batch:
        yield batch
