"""Formatting of numbers and names."""

import math
import re
from collections.abc import Callable, Iterable

from latentbench.stats.hypothesis_tests import Estimate
from latentbench.utils.formatting import strip_control_characters

type Formatter = Callable[[float], str]

_MAX_NAME_LINES = 3
_MAX_WORD_LENGTH = 32
_WORD_BOUNDARY = re.compile(r"(?<=[ \-/:,])(?<!\b\w-)(?![ †‡])|(?=\[)")
_MAX_UNSPLIT_LENGTH = 24
_LONG_WORD_PART = re.compile(rf"[^_.=]{{1,{_MAX_WORD_LENGTH}}}[_.=]?|[_.=]")


def format_rate(value: float) -> str:
    """Format a throughput with two or three significant digits: 850, 9.4k, 120k."""
    for suffix, scale in (("M", 1e6), ("k", 1e3), ("", 1.0)):
        if value >= 0.9995 * scale:
            return f"{value / scale:.{0 if value >= 9.95 * scale else 1}f}{suffix}"
    return f"{value:.2f}"


def format_cost(value: float) -> str:
    return f"{value:,.{2 if value < 1 else 1 if value < 100 else 0}f}"


def choose_formatter(values: Iterable[float]) -> Formatter:
    """Choose three decimals for magnitudes near 1, and otherwise three significant digits."""
    magnitude = max(map(abs, values), default=0.0) or 1.0
    if 0.001 <= magnitude < 10:
        return "{:z.3f}".format
    if not 1e-6 <= magnitude < 1e9:
        return "{:.2e}".format
    return f"{{:z.{max(0, 2 - math.floor(math.log10(magnitude)))}f}}".format


def format_interval(estimate: Estimate, formatter: Formatter | None = None) -> str:
    formatter = formatter or choose_formatter([estimate.value])
    return f"{formatter(estimate.value)} {format_offsets(estimate, formatter)}".rstrip()


def format_offsets(estimate: Estimate, formatter: Formatter) -> str:
    """Format the interval as `±half-width`, or as `−below/+above` if a bound clips it."""
    if estimate.low is None or estimate.high is None:
        return ""
    below, above = map(formatter, (estimate.value - estimate.low, estimate.high - estimate.value))
    return f"±{above}" if below == above else f"−{below}/+{above}"


def join_names(names: Iterable[str], conjunction: str = "and") -> str:
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def format_sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def split_words(text: str) -> list[str]:
    """Split `text` where a line may break: at spaces and punctuation, and within long words."""
    words = filter(None, _WORD_BOUNDARY.split(text))
    parts = (_LONG_WORD_PART.findall(w) if len(w) > _MAX_UNSPLIT_LENGTH else [w] for w in words)
    return [part for word_parts in parts for part in word_parts]


def wrap_text(text: str, width: int) -> list[str]:
    """Wrap `text` to lines of `width`. A longer word exceeds the width."""
    lines = [""]
    for word in split_words(strip_control_characters(text)):
        if lines[-1] and len(lines[-1] + word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    return [line.rstrip() for line in lines]


def wrap_name(name: str, width: int) -> list[str]:
    """Wrap `name`. A long name is elided in the middle, to keep its suffix."""
    if len(name) > (max_length := width * _MAX_NAME_LINES):
        name = f"{name[: max_length // 2]}…{name[1 - max_length // 2 :]}"
    return wrap_text(name, width)


def make_slugs(names: Iterable[str]) -> dict[str, str]:
    """Map each name to a unique file name that is safe on case-insensitive file systems."""
    slugs: dict[str, str] = {}
    for name in names:
        slug = "-".join(re.findall("[a-z0-9]+", name.lower()))[:60] or "data"
        while slug in slugs.values():
            slug += f"-{len(slugs) + 1}"
        slugs[name] = slug
    return slugs
