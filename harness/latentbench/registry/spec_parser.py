"""Parser for `name[key=value,key=value]`."""

import re
from itertools import accumulate

from latentbench.interfaces.errors import UsageError
from latentbench.registry.secrets import redact_secrets

_OPTIONS_START = re.compile(r"(?<=.)\[(?=\s*(?:[^\s=,\[\]]+\s*=|\]$))")
_QUOTED = re.compile(r"""=\s*(?:"[^"]*"|'[^']*')""")
_PADDED_KEY = re.compile(r"\s=|=\s")
_OPTION = re.compile(
    r"""\s*(?P<key>[^\s=,]+)\s*=\s*
    (?: "(?P<double>[^"]*)" | '(?P<single>[^']*)' | \[(?P<list>[^\]]*)\]
      | (?P<bare>(?> \[[^\]]*\] | [^,] )*) )
    \s*(?:,|$)""",
    re.VERBOSE,
)


def parse_spec(text: str) -> tuple[str, dict[str, object]]:
    """Return the name and the options. Values stay strings: only the plugin knows their types.

    An unquoted value keeps its trailing spaces, unless its `=` is padded, as in `[a = 1 , b = 2]`.
    """
    shown = redact_secrets(text)
    syntax_error = UsageError(
        f"Cannot parse '{shown}'. Write options as name[key=value,key=value]."
    )
    name, rest = _split_name(text.strip())
    if rest is None:
        raise syntax_error
    options: dict[str, object] = {}
    while rest.strip():
        option = _OPTION.match(rest)
        if option is None:
            raise syntax_error
        if option["key"] in options:
            raise UsageError(f"'{shown}' sets '{option['key']}' twice.")
        if option["list"] is not None:
            options[option["key"]] = [v.strip() for v in option["list"].split(",") if v.strip()]
        elif option["bare"] and _PADDED_KEY.search(rest, 0, option.start("bare")):
            options[option["key"]] = option["bare"].rstrip()
        else:
            options[option["key"]] = option["double"] or option["single"] or option["bare"] or ""
        rest = rest[option.end() :]
    return name, options


def _split_name(text: str) -> tuple[str, str | None]:
    """Return the name and the content of its last brackets, or None if they are unclosed.

    A file name may itself contain brackets, as in `tickets [2024].csv[text=Body]`.
    """
    for start in _OPTIONS_START.finditer(text):
        inside = text[start.end() :]
        brackets = (c for c in _QUOTED.sub("", inside) if c in "[]")
        depths = list(accumulate((1 if c == "[" else -1 for c in brackets), initial=1))
        if 0 not in depths:
            return text, None
        if depths.index(0) == len(depths) - 1 and inside.endswith("]"):
            return text[: start.start()].strip(), inside[:-1]
    return text, ""
