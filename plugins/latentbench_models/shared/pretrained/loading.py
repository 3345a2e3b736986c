"""Load a transformer without executing code from its directory."""

from pathlib import Path
from typing import Any

from transformers import AutoTokenizer
from transformers.utils import logging

from latentbench import UsageError
from latentbench_models.shared.pretrained.hub import wrap_load_errors


def load_transformer(
    auto_class: Any, directory: Path, name: str, precision: str = "float32"
) -> tuple[Any, Any]:
    """Return the tokenizer and the network. `auto_class` is an `AutoModelFor...` class.

    Raises:
        UsageError: If the files are invalid, or lack weights that `auto_class` needs.
    """
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    with wrap_load_errors(name):
        network, loading_info = auto_class.from_pretrained(
            directory,
            dtype=precision,
            trust_remote_code=False,
            use_safetensors=True,
            output_loading_info=True,
        )
        tokenizer = AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
    if missing_keys := loading_info["missing_keys"]:  # transformers would initialize them randomly.
        raise UsageError(
            f"Model '{name}' was not trained as a {type(network).__name__}: "
            f"it has no weights for {min(missing_keys)}."
        )
    return tokenizer, network
