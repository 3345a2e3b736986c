"""Save and load model state as safetensors and JSON, so that loading executes no code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from safetensors.numpy import load_file, save_file

# Old name to new name. A name is a top-level metadata key or a dot-separated part of an array key.
_FORMAT_1_RENAMES = {
    "bag": "bag_of_words",
    "first": "input_layer",
    "rest": "hidden_layers",
    "axes": "components",
    "table": "embeddings",
    "weights": "feature_weights",
    **{f"memory_{k}": f"neighbor_index_{k}" for k in ("weights", "texts", "starts", "vectors")},
    "words": "vocabulary",
    "never": "logit_mask",
    "cell": "rnn",
    "encoder": "label_encoder",
    "known": "vocabulary_mask",
    "rows": "examples",
}


def save_state(directory: Path, arrays: Mapping[str, ArrayLike], **metadata: object) -> None:
    """Write `arrays` and the JSON-serializable `metadata` to `directory`."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    save_file(contiguous, directory / "weights.safetensors")
    (directory / "metadata.json").write_text(json.dumps(metadata), encoding="utf-8")


def load_state(directory: Path) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """Return the arrays and the metadata in `directory`, migrating format 1 in memory."""
    arrays = load_file(directory / "weights.safetensors")
    if not (format_1_path := directory / "facts.json").exists():
        return arrays, json.loads((directory / "metadata.json").read_bytes())
    metadata = json.loads(format_1_path.read_bytes())
    if "bag" in metadata:  # the only nested key
        metadata["bag"]["stop_words"] = metadata["bag"].pop("dropped")
    return _rename_format_1_keys(arrays), _rename_format_1_keys(metadata)


def _rename_format_1_keys[T](values: Mapping[str, T]) -> dict[str, T]:
    keys = (".".join(_FORMAT_1_RENAMES.get(part, part) for part in k.split(".")) for k in values)
    return dict(zip(keys, values.values(), strict=True))
