"""`latentbench new`, `latentbench check` and `latentbench debug`."""

import sys
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from latentbench.cli.options import DeviceOption
from latentbench.interfaces.errors import UsageError
from latentbench.utils.console import create_console, print_message

_STYLES = {"passed": "green", "failed": "bold red", "skipped": "dim"}

Template = Literal["sklearn", "torch", "tensorflow", "generator"]


def new(
    name: Annotated[str, Argument(help="Name of the model and of the new directory.")],
    template: Annotated[Template, Option(help="Library of an encoder, or generator.")] = "sklearn",
) -> None:
    """Create an installable package that registers a working model."""
    from latentbench.workflows.scaffold import create_plugin_package

    directory = create_plugin_package(name, template)
    print(
        f"Wrote {directory}/. The model is in {next(directory.glob('src/*/model.py'))}. Next:\n\n"
        f"    pip install -e ./{directory}\n"
        f"    latentbench check {name}\n"
        f"    latentbench run -m {name} -m tfidf -d polarity-short"
    )


def check(
    name: Annotated[str, Argument(metavar="MODEL|DATA", help="As for -m or -d of `run`.")],
    device: DeviceOption = "cpu",
) -> None:
    """Check that a model or dataset conforms to its interface. Exits with 1 if it does not."""
    from latentbench.planning.config import PluginConfig
    from latentbench.planning.plugin_types import infer_plugin_type
    from latentbench.workflows.checks import check_dataset, check_model

    config, console, has_failed = PluginConfig.from_spec(name), create_console(), False
    if (plugin_type := infer_plugin_type(config)) not in ("model", "dataset"):
        raise UsageError(f"{name} is a {plugin_type}. Only models and datasets have checks.")
    for result in check_model(config, device) if plugin_type == "model" else check_dataset(config):
        line = f"{result.status:8}{result.name.replace('_', ' ')}"
        line += f": {result.message}" if result.message else ""
        print_message(console, line, _STYLES[result.status])
        has_failed |= result.status == "failed"
    raise Exit(int(has_failed))


def debug(
    model: Annotated[str, Option("--model", "-m", help="As for `run`.")],
    dataset: Annotated[str, Option("--data", "-d", help="As for `run`.")] = "polarity-short",
    seed: Annotated[int, Option(min=0, help="Training seed.")] = 0,
    device: DeviceOption = "auto",
) -> None:
    """Run one trial in this process, where breakpoints work.

    Nothing is stored. On a terminal, an exception opens pdb.
    """
    import pdb
    import traceback

    from latentbench.planning.config import PluginConfig
    from latentbench.workflows.debug import debug_trial

    try:
        scores = debug_trial(
            PluginConfig.from_spec(model), PluginConfig.from_spec(dataset), seed, device
        )
    except UsageError:
        raise
    except Exception as error:
        traceback.print_exc()
        if sys.stdin.isatty():
            pdb.post_mortem(error.__traceback__)
        raise Exit(1) from None
    for name, score in scores.items():
        print(f"{name:24}{score.value:.4f}")
