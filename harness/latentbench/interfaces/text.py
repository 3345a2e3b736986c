"""Tokenization and text normalization, shared by models and metrics."""

import re
import unicodedata
from collections.abc import Sequence

import regex  # Unlike in `re`, its \w matches combining marks.

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_DOTLESS_I = "\N{LATIN SMALL LETTER DOTLESS I}"
_LETTER = rf"[^\W{_UNSPACED}]"
_TOKEN = regex.compile(
    rf"""
    <unk> | \[unk\]
    | {_LETTER}+(?=n't\b) | n't\b | '(?:s|re|ve|ll|d|m)\b
    | {_LETTER}+(?:-{_LETTER}+)*
    | \.\.\. | -- | \S\p{{M}}*
    """,
    regex.VERBOSE,
)
_WORD = regex.compile(rf"{_LETTER}{{2,}}|[{_UNSPACED}]\p{{M}}*")
_ASCII_WORD = re.compile(r"\w\w+", re.ASCII)
_CHARACTER_BIGRAM = regex.compile(rf"(?:[{_UNSPACED}\p{{Hangul}}]\p{{M}}*+){{2}}")
_REDUNDANT_SPACE = regex.compile(rf"(?<=[{_UNSPACED}、。，！？]) | (?=[{_UNSPACED}、。，！？])")  # noqa: RUF001
_SENTENCE_BREAK = regex.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DM]r\.)(?<!\bMrs\.)\s+(?=[\p{Lu}\"(])|(?<=[。！？।])|\n\s*\n"  # noqa: RUF001
)
_NOT_ALPHANUMERIC = regex.compile(r"[\W_]+")
_ALPHANUMERIC_TOKEN = regex.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}]")
_ASCII_SEPARATORS = bytes(code for code in range(128) if not chr(code).isalnum())
_SEPARATORS_TO_SPACES = bytes.maketrans(_ASCII_SEPARATORS, b" " * len(_ASCII_SEPARATORS))
_EMOJI = regex.compile(r"\p{Regional_Indicator}{2}|(?![©®])\p{Extended_Pictographic}")


def apply_case_rules(text: str, language: str) -> str:
    """Lowercase the letters for which `str.lower` is wrong in `language`: both Turkish I's."""
    if language != "turkish":
        return text
    return unicodedata.normalize("NFC", text).replace("İ", "i").replace("I", _DOTLESS_I)


def tokenize(text: str, language: str = "english") -> list[str]:
    """Split a text into lowercase words, clitics and punctuation.

    `Don't!` and `do n't !` give the same tokens. In a script without spaces, such as Chinese, each
    character is a token.

    Args:
        text: Raw or already tokenized text.
        language: A value of `TrainingData.language`. It selects the lowercasing rules.

    Returns:
        The NFC-normalized tokens, in order.
    """
    text = apply_case_rules(text, language)
    return _TOKEN.findall(unicodedata.normalize("NFC", text).lower().replace("’", "'"))


def detokenize(tokens: Sequence[str]) -> str:
    """Join tokens into a text that `tokenize` splits into the same tokens.

    Args:
        tokens: Tokens as returned by `tokenize`.

    Returns:
        The tokens separated by spaces, except in scripts without spaces.
    """
    return _REDUNDANT_SPACE.sub("", " ".join(tokens))


def words(text: str, language: str = "english", *, emoji: bool = False) -> list[str]:
    """Extract the terms of a text for a bag-of-words model.

    Args:
        text: Raw text.
        language: A value of `TrainingData.language`. It selects the lowercasing rules.
        emoji: Whether each emoji is a term. Skin tones are ignored.

    Returns:
        Lowercase words of at least two characters, not necessarily in order. Scripts without spaces
        give characters and character bigrams instead. Hangul gives words and bigrams.
    """
    text = apply_case_rules(text, language)
    if text.isascii():  # Fast path with the same result.
        return _ASCII_WORD.findall(text.lower())
    text = unicodedata.normalize("NFKC", text).lower()
    terms = _WORD.findall(text) + _CHARACTER_BIGRAM.findall(text, overlapped=True)
    return terms + _EMOJI.findall(text) if emoji else terms


def sentences(text: str) -> list[str]:
    """Split a text at blank lines and at sentence-final punctuation.

    `.`, `!` and `?` end a sentence only before an uppercase letter, a quote or a parenthesis.

    Args:
        text: Raw text.

    Returns:
        The non-empty sentences, without surrounding whitespace.
    """
    return [sentence for part in _SENTENCE_BREAK.split(text) if (sentence := part.strip())]


def normalize_text(text: str) -> str:
    """Return a deduplication key that ignores case, whitespace and punctuation."""
    if text.isascii():  # Fast path with the same result.
        return text.encode().lower().translate(None, _ASCII_SEPARATORS).decode()
    return _NOT_ALPHANUMERIC.sub("", _normalize_case(text))


def normalize_separators(text: str) -> bytes:
    """Return UTF-8 with spaces between lowercase words, or between an unspaced script's letters."""
    if text.isascii():  # Fast path with the same words.
        return text.encode().lower().translate(_SEPARATORS_TO_SPACES)
    return " ".join(_ALPHANUMERIC_TOKEN.findall(_normalize_case(text))).encode()


def _normalize_case(text: str) -> str:
    """Lowercase `text`, and merge the dotted and dotless I, so that no language is needed."""
    return unicodedata.normalize("NFC", text).replace("İ", "i").lower().replace(_DOTLESS_I, "i")


def get_ngrams(tokens: Sequence[str], n: int) -> list[tuple[str, ...]]:
    """Return the contiguous `n`-grams of `tokens`, in order."""
    return list(zip(*(tokens[start:] for start in range(n)), strict=False))
