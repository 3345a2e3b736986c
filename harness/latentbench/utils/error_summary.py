"""Conversion of an exception to a `Failure` with a summary that quotes no data."""

import dis
from collections.abc import Callable
from pathlib import Path

from latentbench.interfaces.errors import Failure, UsageError

_MAX_ERROR_LENGTH = 2000
_HARNESS_DIRECTORY = Path(__file__).parents[1]
_message_filter: Callable[[str], str] = str


def set_message_filter(message_filter: Callable[[str], str]) -> None:
    """Apply `message_filter` to the message of every later failure in this process."""
    global _message_filter
    _message_filter = message_filter


def convert_to_failure(error: BaseException, prefix: str = "") -> Failure:
    """Return a failure whose summary is the error type, unless the harness wrote the message.

    The message of a plugin or library can contain the text that it was processing.
    """
    type_name = "" if isinstance(error, UsageError) else f"{type(error).__name__}: "
    cause = _message_filter(f"{prefix}{type_name}{error}")[:_MAX_ERROR_LENGTH]
    original = (error.__cause__ or error) if isinstance(error, UsageError) else error
    summary = cause if _is_raised_by_harness(error) else f"{prefix}{type(original).__name__}"
    return Failure("error", cause, summary)


def _is_raised_by_harness(error: BaseException) -> bool:
    """Return whether a `raise` statement of the harness raised `error`, wrapping no other error."""
    entry = error.__traceback__
    if error.__context__ or not entry:
        return False
    while entry.tb_next:
        entry = entry.tb_next
    code = entry.tb_frame.f_code
    is_raise_statement = dis.opname[code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"
    return is_raise_statement and Path(code.co_filename).is_relative_to(_HARNESS_DIRECTORY)
