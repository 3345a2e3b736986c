"""Public exception types."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(Exception):
    """An invalid argument or unreadable input. The CLI prints the message and exits with code 2."""


class Failure(Exception):
    """A model raised an exception, or its process died or exceeded a limit.

    Attributes:
        status: Trial status: `error`, `crashed`, `timeout`, `memory`, `unscored` or `unavailable`.
        cause: Error message.
        summary: The part of the message that cannot quote a dataset's texts.
    """

    def __init__(self, status: str, cause: str, summary: str | None = None) -> None:
        super().__init__(status, cause, summary)
        self.status, self.cause, self.summary = status, cause, summary or cause

    def __str__(self) -> str:
        return self.cause


def make_unknown_name_error(what: str, name: str, known: Iterable[str]) -> UsageError:
    """Return an error that lists the valid names and suggests the closest match.

    Args:
        what: Kind of name, such as `model`.
        name: The unknown name.
        known: The valid names.
    """
    names = sorted(known)
    matches = get_close_matches(name.lower(), names, n=1, cutoff=0.4)
    hint = f" Did you mean '{matches[0]}'?" if matches else ""
    choices = f"Choose from: {', '.join(names)}." if names else "No names are available."
    return UsageError(f"Unknown {what} '{name}'.{hint} {choices}")
