"""`latentbench score`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument

from latentbench.cli.options import JsonOption
from latentbench.utils.formatting import strip_control_characters


def score(
    train: Annotated[Path, Argument(help="An .npz file with arrays `vectors` and `labels`.")],
    test: Annotated[Path, Argument(help="An .npz file with the queries.")],
    as_json: JsonOption = False,
) -> None:
    """Score precomputed vectors."""
    from latentbench.workflows.score_files import score_files

    values = score_files(train, test)
    width = max(map(len, values))
    lines = (f"{strip_control_characters(name):{width}}  {v:.4f}" for name, v in values.items())
    print(json.dumps(values, indent=2) if as_json else "\n".join(lines))
