"""Text formatting shared by the command line and the report."""

import unicodedata

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_BIDI_CONTROLS = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")

_MAX_LISTED_LABELS = 10
_MAX_LABEL_CHARACTERS = 40
_MAX_LABEL_WORDS = 3


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular or plural of `noun`, such as `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def escape_formula(text: str) -> str:
    """Prevent a spreadsheet from evaluating `text` as a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text


def strip_control_characters(text: str) -> str:
    """Replace line breaks, terminal escapes and bidirectional controls with spaces."""
    if text.isprintable():
        return text
    return "".join(" " if _is_control(character) else character for character in text)


def _is_control(character: str) -> bool:
    return (
        unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(character) in _BIDI_CONTROLS
        or character in "\ufffe\uffff"  # Not allowed in XML.
    )


def format_labels(labels: set[str]) -> str:
    """List some of `labels`. Long ones are only counted: they may be texts from a wrong column."""
    short = sorted(
        label
        for label in labels
        if len(label) <= _MAX_LABEL_CHARACTERS and len(label.split()) <= _MAX_LABEL_WORDS
    )
    names = short[:_MAX_LISTED_LABELS] + ["..."] * (len(short) > _MAX_LISTED_LABELS)
    if long_count := len(labels) - len(short):
        names.append(f"{long_count:,} as long as a text")
    return ", ".join(names)
