"""Resolve a pretrained model: a directory, or `name` or `name@revision` on the Hugging Face Hub."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

from huggingface_hub import resolve_revision, snapshot_download
from huggingface_hub.errors import (
    HfHubHTTPError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionResolutionError,
)
from huggingface_hub.utils.tqdm import disable_progress_bars
from safetensors import SafetensorError

from latentbench import UsageError

_ALLOW_PATTERNS = ["*.safetensors", "*.json", "*.txt", "*.model", "*.jinja"]
"""Weights, configuration and tokenizer files. Code and pickles are never downloaded."""
_IGNORE_PATTERNS = ["coreml/*", "onnx/*", "openvino/*"]
_CONVERSION_ADVICE = (
    "it has no safetensors weights, and pytorch_model.bin is not read, because a pickle can "
    'contain code. To convert it, run in its directory: python -c "import torch, '
    "safetensors.torch as s; s.save_file({k: v.contiguous().clone() for k, v in torch.load("
    "'pytorch_model.bin', 'cpu', weights_only=True).items()}, 'model.safetensors')\""
)
_LOGIN_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_LOGIN_ADVICE = (
    "it is gated, private or does not exist. If you have access, accept its terms on the Hub, and "
    "log in with `hf auth login` or set HF_TOKEN."
)


def get_revision(model: str) -> str:
    """Return the Hub commit (the cached one if offline), or a hash of a directory's model files."""
    if Path(model).is_dir():
        return _hash_model_files(Path(model))
    with _wrap_hub_errors(f"model must be a directory or a reachable Hub name, got '{model}'"):
        return _resolve_commit(model, cache_only=False)


def fetch_model(model: str) -> Path:
    """Return the model's directory, at the commit that `get_revision` last resolved.

    Raises:
        UsageError: If missing files cannot be downloaded, or the weights are only in a pickle.
    """
    is_local = Path(model).is_dir()
    directory = Path(model) if is_local else _download_snapshot(model)
    may_have_pickle = not is_local or any(directory.rglob("pytorch_model*.bin"))
    if may_have_pickle and not any(directory.rglob("*.safetensors")):
        raise UsageError(f"Cannot load model '{get_display_name(model)}': {_CONVERSION_ADVICE}")
    return directory


def get_display_name(model: str | Path) -> str:
    """Return a Hub name unchanged, and a directory without its parents, for shared reports."""
    return Path(model).resolve().name if Path(model).is_dir() else str(model)


@contextmanager
def wrap_load_errors(model: str | Path) -> Iterator[None]:
    """Convert library errors about the files of `model` to `UsageError`."""
    try:
        yield
    except (OSError, RuntimeError, SafetensorError, ValueError) as error:
        name = get_display_name(model)
        reason = _get_first_line(error).replace(str(model), name)
        raise UsageError(f"Cannot load model '{name}': {reason}") from None


def _hash_model_files(directory: Path) -> str:
    """Native code reads these files, so the harness does not see them as dependencies."""
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _ALLOW_PATTERNS for path in directory.rglob(pattern)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _download_snapshot(model: str) -> Path:
    with _wrap_hub_errors(f"Cannot download model '{model}'"), disable_progress_bars():
        try:
            commit = _resolve_commit(model, cache_only=True)
        except RevisionResolutionError:
            commit = _resolve_commit(model, cache_only=False)
        directory = snapshot_download(
            model.partition("@")[0],
            revision=commit,
            allow_patterns=_ALLOW_PATTERNS,
            ignore_patterns=_IGNORE_PATTERNS,
        )
    return Path(directory)


def _resolve_commit(model: str, *, cache_only: bool) -> str:
    name, _, ref = model.partition("@")
    return resolve_revision(name, revision=ref or None, local_files_only=cache_only).resolved


@contextmanager
def _wrap_hub_errors(message: str) -> Iterator[None]:
    """Convert errors of the Hub client and its transports, which share no base class."""
    try:
        yield
    except Exception as error:
        raise UsageError(f"{message}: {_describe_hub_error(error)}") from error


def _describe_hub_error(error: Exception) -> str:
    cause = error.__cause__ if isinstance(error.__cause__, HfHubHTTPError) else error
    status = cause.response.status_code if isinstance(cause, HfHubHTTPError) else None
    if isinstance(cause, RepositoryNotFoundError) or status in _LOGIN_STATUSES:
        return _LOGIN_ADVICE
    if isinstance(error, RevisionResolutionError | LocalEntryNotFoundError):
        return "the Hub is not reachable, and the model is not in the cache."
    return _get_first_line(error)


def _get_first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
