"""The built-in suites, registered like any plugin's."""

from pathlib import Path

from latentbench.interfaces.hooks import hookimpl


@hookimpl
def register_suites() -> dict[str, Path]:
    return {file.stem: file for file in sorted(Path(__file__).parent.glob("*.toml"))}
