from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from typing import Any, Literal

import torch
from numpy.typing import NDArray

from latentbench import Context, TrainingData, UsageError, parameter
from latentbench_models.shared.pretrained import hub
from latentbench_models.shared.pretrained.prompts import PromptedEncoder, Role, get_training_role
from latentbench_models.shared.torch_framework import autocast

ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_LIBRARY = "sentence_transformers"  # imported late: it takes seconds, and planning does not use it
_PROMPT_NAMES = {"query": ["query"], "document": ["document", "passage", "corpus"], None: []}
_TOKENIZER_BATCH_SIZE = 256


@dataclass
class SentenceTransformer(PromptedEncoder):
    """A pretrained sentence encoder, from the Hugging Face Hub or a directory, not fine-tuned.

    It does not train on the dataset, and its pretraining data may include the test texts. Prompts
    and the similarity function default to those in the model's configuration.
    """

    model: str = parameter(
        ENGLISH_MODEL, "A directory, a Hub name[@revision], or 'auto' to select one by language."
    )
    max_length: int = parameter(512, "Maximum tokens per text, up to the model's limit.", ge=4)
    batch_size: int = parameter(32, "Texts per batch.", ge=1)
    similarity_function: Literal["auto", "cosine", "dot", "euclidean", "manhattan"] = parameter(
        "auto", "Similarity for query retrieval; 'auto' is the model's own."
    )

    deterministic = True
    mixed_precision = True

    def __post_init__(self) -> None:
        if find_spec(_LIBRARY) is None:
            raise ModuleNotFoundError(f"No module named '{_LIBRARY}'", name=_LIBRARY)

    @property
    def similarity(self) -> str:
        is_auto = self.similarity_function == "auto"
        return self._get_default_similarity() if is_auto else self.similarity_function

    def revision(self) -> str:
        if self.model != "auto":
            return hub.get_revision(self.model)
        # Offline, the cache may have only the one model that the data needs.
        revisions = []
        for model in (ENGLISH_MODEL, MULTILINGUAL_MODEL):
            with suppress(UsageError):
                revisions.append(hub.get_revision(model))
        return "+".join(revisions) or hub.get_revision(ENGLISH_MODEL)

    def prepare_resources(self, language: str) -> None:
        hub.fetch_model(self._select_model(language))
        import_module(_LIBRARY)

    def fit(self, data: TrainingData, context: Context) -> None:
        model = self._select_model(data.language)
        self._load_encoder(hub.fetch_model(model), model, context)
        self.resolved_model = hub.get_display_name(model)
        if self.model == "auto":
            context.note(f"Selected {model} for the language '{data.language}'.")
        texts, limit = [*data.texts, *data.validation_texts], self._encoder.max_seq_length
        if count := self._count_truncated(texts, get_training_role(data)):
            context.note(
                f"Truncated {count:,} of {len(texts):,} training and validation texts "
                f"({count / len(texts):.0%}) to {limit:,} tokens."
            )

    def save(self, folder: Path) -> None:
        self._encoder.save(str(folder), create_model_card=False)

    def load(self, folder: Path, context: Context) -> None:
        self._load_encoder(folder, self.model, context)

    def _select_model(self, language: str) -> str:
        if self.model != "auto":
            return self.model
        return ENGLISH_MODEL if language in ("english", "porter") else MULTILINGUAL_MODEL

    def _load_encoder(self, directory: Path, name: str, context: Context) -> None:
        import sentence_transformers
        from transformers.utils import logging

        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        with hub.wrap_load_errors(name):
            self._encoder: Any = sentence_transformers.SentenceTransformer(
                str(directory),
                device=context.device,
                trust_remote_code=False,
                model_kwargs={"use_safetensors": True, "dtype": torch.float32},
            )
            if problem := next(_iter_checkpoint_problems(self._encoder), None):
                raise ValueError(problem)
        if self.max_length < (self._encoder.max_seq_length or 0) < float("inf"):
            self._encoder.max_seq_length = self.max_length
        self._context = context

    def _get_default_similarity(self) -> str:
        return str(self._encoder.similarity_fn_name)

    def _get_prompt(self, role: Role) -> str:
        prompts, names = self._encoder.prompts, _PROMPT_NAMES[role]
        configured = (prompts.get(name) for name in [*names, self._encoder.default_prompt_name])
        return super()._get_prompt(role) or next(filter(None, configured), "")

    def _encode_texts(self, texts: Sequence[str], role: Role) -> NDArray[Any]:
        with autocast(self._context):
            vectors: torch.Tensor = self._encoder.encode(
                list(texts),
                prompt=self._get_prompt(role),
                batch_size=self.batch_size,
                convert_to_tensor=True,
                show_progress_bar=False,
                **({"task": role} if role else {}),
            )
        return vectors.float().cpu().numpy()

    def _count_truncated(self, texts: Sequence[str], role: Role) -> int:
        limit, tokenizer = self._encoder.max_seq_length, self._encoder.tokenizer
        if not (limit and callable(tokenizer)):  # static embeddings have no limit
            return 0
        # A token has at least one byte, apart from special tokens and a leading word boundary.
        max_safe_bytes, prompt = limit - len(tokenizer("")["input_ids"]) - 1, self._get_prompt(role)
        prompted = (prompt + text for text in texts)
        long_texts = (text for text in prompted if len(text.encode()) > max_safe_bytes)
        return sum(
            len(ids) > limit
            for batch in batched(long_texts, _TOKENIZER_BATCH_SIZE, strict=False)
            for ids in tokenizer(list(batch), truncation=True, max_length=limit + 1)["input_ids"]
        )


def _iter_checkpoint_problems(encoder: Any) -> Iterator[str]:
    """Yield the missing parts that transformers replaces with random or empty ones."""
    from sentence_transformers.base.modules import Transformer

    for module in (m for m in encoder.modules() if isinstance(m, Transformer)):
        # sentence-transformers does not return the loading info. This flag marks a loaded weight.
        missing_keys = [
            key
            for key, weight in module.model.named_parameters()
            if not (getattr(weight, "_is_hf_initialized", False) or key.startswith("pooler."))
        ]
        if missing_keys:
            yield (
                f"its checkpoint lacks {len(missing_keys)} of the network's weights, such as "
                f"{missing_keys[0]}. Save it with `save_pretrained`, so that the keys match."
            )
        if module.tokenizer and len(module.tokenizer) <= len(module.tokenizer.all_special_tokens):
            yield "it has no tokenizer vocabulary. Save the tokenizer in the same directory."
