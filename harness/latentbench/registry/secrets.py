"""Detection and redaction of credentials in parameters, specs, commands and messages."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

REDACTED = "***"

_SECRET_NAME = re.compile(
    r"""(?:^|_)(?:
        pass(?:word|wd|phrase) | pwd | secret | credentials? | auth(?:orization)? | cookie
      | (?:api|access|secret|private|auth|account|client|license|subscription|openai)_?key
      | (?:api|access|auth)?token
    )$""",
    re.VERBOSE,
)
_VOCABULARY_TOKEN_NAME = re.compile(
    r"""(?:^|_)(?:
        bos | eos | eot | pad | padding | unk | unknown | oov | sep | separator | cls | mask
      | start | end | stop | special | prefix | suffix | first | last | min | max | per | by
    )_token$""",
    re.VERBOSE,
)
_URL_CREDENTIALS = (
    re.compile(r"(?<=://)(?P<value>[^\s/?#\[\]]+)(?=@)"),
    re.compile(r"(?i)[?&](?:key|sig|(?:[\w-]+-)?signature)=(?P<value>[^\s&#,\]'\"]+)"),
)
_ASSIGNED_NAME = re.compile(r"""(?<![\w-])(?P<name>[\w-]+)(?:\s*=\s*|["']\s*:\s*)""")
_OPTION_VALUE = re.compile(
    # A shell-quoted command writes a single quote as '"'"'.
    r"""'"'"'.*?'"'"' | "[^"]*" | '[^']*' | \*{3}(?=\}) | (?: \[[^\]]*\] | [^,\]\n] )+""",
    re.VERBOSE,
)
_QUERY_VALUE = re.compile(r"""[^\s&#,\]'"]+""")
_NON_SECRET_VALUES = ("", "true", "false", "none", "null")
_MIN_SEARCHED_LENGTH = 4


def redact_secrets(spec_or_command: str) -> str:
    """Replace the values of options such as `api_key=`, and the credentials in URLs."""
    parts, position = [], 0
    for start, end in sorted(_find_secret_spans(spec_or_command)):
        if start >= position:
            parts += [spec_or_command[position:start], REDACTED]
        position = max(position, end)
    return "".join([*parts, spec_or_command[position:]])


def redact_parameter(name: str, value: Any) -> Any:
    """Return a parameter's JSON value with its secrets replaced, at any depth."""
    if _is_secret(name, value):
        return REDACTED
    if isinstance(value, Mapping):
        return {key: redact_parameter(str(key), item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_parameter("", item) for item in value]
    return redact_secrets(value) if isinstance(value, str) else value


def redact_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: redact_parameter(name, value) for name, value in parameters.items()}


def is_redacted(name: str, value: Any) -> bool:
    """Return whether a secret has been removed from a parameter's value."""
    return any(REDACTED in secret for secret in find_secrets(value, name))


def find_secrets(value: Any, name: str = "", is_secret: bool = False) -> Iterator[str]:
    """Yield each string that `redact_parameter` removes from `value`."""
    is_secret = is_secret or _is_secret(name, value)
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from find_secrets(item, str(key), is_secret)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find_secrets(item, "", is_secret)
    elif is_secret or isinstance(value, str):
        text = str(value)
        spans = [(0, len(text))] if is_secret else _find_secret_spans(text)
        for start, end in spans:
            yield (secret := text[start:end].strip("'\""))
            yield re.split("[: ]", secret)[-1]  # of `user:password` or `Bearer token`


def remove_secrets(text: str, secrets: Iterable[str]) -> str:
    """Replace each of `secrets` in a message or log."""
    for secret in sorted(secrets, key=len, reverse=True):
        # A very short secret is replaced only as a whole word, which keeps the text readable.
        boundary = r"\b" if len(secret) < _MIN_SEARCHED_LENGTH else ""
        text = re.sub(boundary + re.escape(secret) + boundary, REDACTED, text) if secret else text
    return text


def _is_secret(name: str, value: object) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()
    is_secret_name = _SECRET_NAME.search(name) and not _VOCABULARY_TOKEN_NAME.search(name)
    return bool(is_secret_name) and str(value).strip("'\" ").lower() not in _NON_SECRET_VALUES


def _find_secret_spans(text: str) -> Iterator[tuple[int, int]]:
    for pattern in _URL_CREDENTIALS:
        yield from (match.span("value") for match in pattern.finditer(text))
    for match in _ASSIGNED_NAME.finditer(text):
        pattern = _QUERY_VALUE if text.endswith(("?", "&"), 0, match.start()) else _OPTION_VALUE
        if (value := pattern.match(text, match.end())) and _is_secret(match["name"], value[0]):
            yield value.span()
