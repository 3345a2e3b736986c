"""`latentbench list` and `latentbench show`."""

import ast
import json
import tomllib
from pathlib import Path
from typing import Annotated, Any

from rich.padding import Padding
from rich.table import Table
from typer import Argument

from latentbench.cli.options import JsonOption
from latentbench.interfaces.hooks import PROJECT
from latentbench.registry.discovery import LISTED_PLUGIN_TYPES, PluginType, get_registrations
from latentbench.registry.import_spec import ImportSpec
from latentbench.utils.console import create_console
from latentbench.utils.formatting import strip_control_characters


def list_plugins() -> None:
    """List the models, datasets, metrics and suites."""
    console = create_console()
    width = max(len(name) for kind in LISTED_PLUGIN_TYPES for name in get_registrations(kind))
    for plugin_type in LISTED_PLUGIN_TYPES:
        grid = Table.grid(padding=(0, 2))
        for name, entry in get_registrations(plugin_type).items():
            origin = "" if entry.package == PROJECT else f" [{entry.package}]"
            grid.add_row(name.ljust(width), _read_summary(plugin_type, entry.location) + origin)
        console.print(f"{plugin_type.capitalize()}s", style="bold")
        console.print(Padding(grid, (0, 0, 1, 2), expand=False))


def show(
    name: Annotated[str, Argument(help="A model, dataset, metric, suite or run directory.")],
    as_json: JsonOption = False,
) -> None:
    """Describe a model, dataset, metric, suite or run directory."""
    from latentbench.workflows.descriptions import describe_name

    description = describe_name(name)
    if as_json:
        print(json.dumps(description, indent=2))
        return
    console = create_console()
    console.print(f"{description.pop('name')} ({description.pop('kind')})", style="bold")
    if doc := description.pop("doc", ""):
        console.print(f"\n{doc}\n")
    for key, value in description.items():
        _print_field(key.replace("_", " ").capitalize(), value)


def _read_summary(plugin_type: PluginType, location: str) -> str:
    """Return a suite's description or the first line of a docstring, without importing it."""
    try:
        if plugin_type == "suite":
            return str(tomllib.loads(Path(location).read_text("utf-8-sig")).get("description", ""))
        spec = ImportSpec.from_string(location)
        node = spec.parse_classes().get(spec.attribute)
        return ((node and ast.get_docstring(node)) or "").partition("\n")[0]
    except (OSError, SyntaxError, ValueError) as error:
        return f"Unreadable: {error}"


def _print_field(title: str, value: Any) -> None:
    console = create_console()
    if not isinstance(value, dict | list):
        console.print(strip_control_characters(f"{title}: {value}"))
    elif value:
        grid = Table.grid(padding=(0, 2))
        list_rows = (row.values() if isinstance(row, dict) else [row] for row in value)
        for row in value.items() if isinstance(value, dict) else list_rows:
            grid.add_row(*(strip_control_characters(str(cell)) for cell in row))
        for column in grid.columns:
            column.overflow = "fold"
        console.print(f"{title}:")
        console.print(Padding(grid, (0, 0, 0, 2), expand=False))
