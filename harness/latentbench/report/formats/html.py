"""HTML output, as one self-contained page."""

import re
from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from latentbench.report.document import Document
from latentbench.report.figures.palette import assign_styles
from latentbench.report.formatting import split_words
from latentbench.utils.formatting import strip_control_characters

_MAX_UNBROKEN_LENGTH = 16


def render_html(document: Document) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # The exact type check excludes Markup, the str subclass that macros return.
        finalize=lambda value: strip_control_characters(value) if type(value) is str else value,
    )
    environment.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    environment.filters["words"] = _split_long_text
    environment.filters["type_name"] = lambda value: type(value).__name__
    template = environment.get_template("page.html")
    return template.render(document=document, styles=assign_styles(document.models))


def _split_long_text(text: str) -> list[str]:
    """Split `text` at its permitted line breaks, if spaces and hyphens give too few."""
    is_long = any(len(part) > _MAX_UNBROKEN_LENGTH for part in re.split("[ -]", text))
    return split_words(text) if is_long else [text]
