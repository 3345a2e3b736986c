"""`latentbench export`, `embed`, `predict` and `generate`."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from latentbench.cli.options import DeviceOption
from latentbench.utils.console import create_console, print_message
from latentbench.utils.formatting import strip_control_characters

if TYPE_CHECKING:
    from latentbench.inference.trained_model import TrainedModel

DirectoryArgument = Annotated[
    Path, Argument(metavar="DIR", help="Exported model directory, or run directory.")
]
FileArgument = Annotated[str, Argument(help="Texts in any format that -d reads, or one per line.")]
ModelOption = Annotated[
    str | None,
    Option("--model", "-m", help="For a run directory: a name in its report, or FILE.py:Class."),
]
DataOption = Annotated[str | None, Option("--data", "-d", help="Dataset, if there are several.")]
SeedOption = Annotated[int | None, Option(help="Training seed of the model.  [default: 0]")]
_MAX_BATCH_SIZE = 4096
_DEFAULT_VECTORS_PATH = Path("vectors.npy")
_DEFAULT_PREDICTIONS_PATH = Path("predictions.csv")


def export(
    directory: Annotated[Path, Argument(metavar="DIR", help="Run directory.")],
    model: Annotated[str, Option("--model", "-m", help="A name in the report, or FILE.py:Class.")],
    out: Annotated[Path, Option(help="Model directory to write.")],
    dataset: Annotated[
        str | None, Option("--data", "-d", help="Dataset, if there are several or it has moved.")
    ] = None,
    seed: SeedOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Retrain a model on all labelled rows, and write it to a self-contained directory."""
    from latentbench.planning.config import PluginConfig
    from latentbench.workflows.export import export_model

    data, console = (
        PluginConfig.from_spec(dataset) if dataset else None,
        create_console(stderr=True),
    )
    with console.status("Training on all rows"):
        config = PluginConfig.from_spec(model)
        export_model(directory, config, out, dataset=dataset, data=data, seed=seed, device=device)
    print_message(console, f"Wrote {out}. Its model card is {out / 'README.md'}.")


def embed(
    directory: DirectoryArgument,
    file: FileArgument,
    model: ModelOption = None,
    out: Annotated[Path, Option(help="Dense .npy or sparse .npz file.")] = _DEFAULT_VECTORS_PATH,
    role: Annotated[
        Literal["queries", "documents"] | None, Option(help="Encode the texts for query retrieval.")
    ] = None,
    dataset: DataOption = None,
    seed: SeedOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Encode each row of a file with a trained model."""
    from latentbench.workflows.apply import check_output_path, write_embeddings

    check_output_path(out, (".npy", ".npz"), file)
    with _load_model(directory, model, dataset, seed, device) as trained:
        row_count, dimensions = write_embeddings(trained, _iter_batches(file, trained), role, out)
    _print_note(f"Wrote {row_count:,} vectors of {dimensions:,} dimensions to {out}")


def predict(
    directory: DirectoryArgument,
    file: FileArgument,
    model: ModelOption = None,
    out: Annotated[
        Path, Option(help="CSV file: text, label, confidence.")
    ] = _DEFAULT_PREDICTIONS_PATH,
    dataset: DataOption = None,
    seed: SeedOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Label each row of a file with a trained model."""
    from latentbench.workflows.apply import check_output_path, write_predictions

    check_output_path(out, (".csv",), file)
    with _load_model(directory, model, dataset, seed, device) as trained:
        row_count = write_predictions(trained, _iter_batches(file, trained), out)
    _print_note(f"Wrote {row_count:,} predictions to {out}")


def generate(
    directory: DirectoryArgument,
    model: ModelOption = None,
    label: Annotated[str | None, Option(help="Label of the texts.  [default: every label]")] = None,
    count: Annotated[int, Option("--count", "-n", min=1, help="Texts for each label.")] = 10,
    out: Annotated[Path | None, Option(help="CSV file: text, label.  [default: print]")] = None,
    temperature: Annotated[float, Option(help="Sampling temperature.")] = 1.0,
    sample_seed: Annotated[int, Option(min=0, help="Seed of the sampler.")] = 0,
    dataset: DataOption = None,
    seed: SeedOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Generate texts with a trained model.

    Without --out, each is printed on one line; without --label, after its label and a tab.
    """
    from latentbench.workflows.apply import check_output_path, generate_samples, write_samples

    if out:
        check_output_path(out, (".csv",))
    with _load_model(directory, model, dataset, seed, device) as trained:
        labels = trained.labels if label is None else [label]
        samples = generate_samples(trained, labels, count, temperature, sample_seed)
        if out:
            write_samples(samples, out)
            _print_note(f"Wrote {count * len(labels):,} texts to {out}")
            return
        for text, text_label in samples:
            cells = [text_label, text] if label is None else [text]
            print(*(strip_control_characters(" ".join(cell.split())) for cell in cells), sep="\t")


def _load_model(
    directory: Path, model: str | None, dataset: str | None, seed: int | None, device: str
) -> TrainedModel:
    from latentbench.inference.loading import load_trained_model
    from latentbench.planning.config import PluginConfig

    config = PluginConfig.from_spec(model) if model else None
    return load_trained_model(directory, config, dataset, seed, device)


def _iter_batches(file: str, model: TrainedModel) -> Iterator[list[str]]:
    from latentbench.planning.datasets import iter_text_batches

    empty_count = 0
    for texts, notes in iter_text_batches(file, model.column):
        for note in notes:
            _print_note(note)
        empty_count += texts.count("")
        yield from map(list, batched(texts, _MAX_BATCH_SIZE, strict=False))
    if empty_count:
        _print_note(f"Rows with no text, which keep their index: {empty_count:,}.")


def _print_note(note: str) -> None:
    print_message(create_console(stderr=True), note)
