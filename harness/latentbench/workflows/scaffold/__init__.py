"""Creation of a plugin package from the templates in this directory."""

import json
import re
from importlib import metadata
from pathlib import Path
from string import Template

from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.hooks import PROJECT
from latentbench.registry.discovery import get_registrations
from latentbench.utils.atomic_files import atomic_write, write_directory

_NAME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
_REQUIREMENTS = {
    "sklearn": ["numpy", "scikit-learn"],
    "torch": ["numpy", "safetensors", "scikit-learn", "torch"],
    "tensorflow": ["keras", "numpy<2.6", "scikit-learn", "tensorflow"],
    "generator": [],
}


def create_plugin_package(name: str, template: str) -> Path:
    """Write an installable package that registers one model.

    Args:
        name: Name of the model, and of the new directory in the working directory.
        template: Model template: "sklearn", "torch", "tensorflow" or "generator".

    Returns:
        The package's directory.

    Raises:
        UsageError: If `name` is invalid, is already registered, or is an existing path.
    """
    if not _NAME_PATTERN.fullmatch(name):
        raise UsageError(
            "name must start with a letter and contain only letters, digits and single hyphens "
            f"or underscores, got {name!r}."
        )
    if registration := get_registrations("model").get(name):
        raise UsageError(
            f"A model named {name!r} is already registered by {registration.package}. "
            "Choose another name."
        )
    if (output_directory := Path(name)).exists():
        raise UsageError(f"The path {name!r} already exists. Choose another name.")
    name_parts = re.split("[-_]", name)
    package = "_".join(["latentbench", *name_parts]).lower()
    variables = {
        "name": name,
        "package": package,
        "Model": "".join(map(str.capitalize, name_parts)) + "Model",
        "requirements": json.dumps(_REQUIREMENTS[template]),
        "source": _find_install_source(),
    }
    templates = {
        "README.md": "README.md",
        "pyproject.toml": "pyproject.toml",
        "tox.ini": "tox.ini",
        "tests/test_model.py": "test_model.py",
        f"src/{package}/__init__.py": "package.py",
        f"src/{package}/model.py": f"{template}.py",
    }
    files = {path: _render_template(source, variables) for path, source in templates.items()}
    with atomic_write(output_directory) as temporary_directory:
        write_directory(temporary_directory, files)
    return output_directory


def _find_install_source() -> str:
    """Return the URL that latentbench was installed from, as recorded by the installer."""
    origin = json.loads(metadata.distribution(PROJECT).read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return str(origin.get("url", "./path/to/latentbench"))


def _render_template(template_name: str, variables: dict[str, str]) -> bytes:
    text = Path(__file__).with_name(f"{template_name}.template").read_text(encoding="utf-8")
    return Template(text).substitute(variables).encode()
