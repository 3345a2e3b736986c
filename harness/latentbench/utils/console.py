"""Terminal output. Results go to standard output; progress and errors go to standard error."""

from rich.console import Console

from latentbench.utils.formatting import strip_control_characters

_LOG_WIDTH = 100


def create_console(*, stderr: bool = False) -> Console:
    """Return a console that interprets no markup."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    return console


def print_message(console: Console, line: str, style: str | None = None) -> None:
    """Print one unwrapped line that may contain user data."""
    console.print(strip_control_characters(line), style=style, soft_wrap=True)


def print_error(message: str) -> None:
    create_console(stderr=True).print(message, style="red", soft_wrap=True)
