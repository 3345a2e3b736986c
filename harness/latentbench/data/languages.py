"""Language detection, and resolution of a language name or code to a stemmer name."""

import heapq
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from latentbench.interfaces.errors import UsageError, make_unknown_name_error

_STEMMED = {
    "ar": "arabic", "ca": "catalan", "cs": "czech", "da": "danish", "de": "german", "el": "greek",
    "en": "english", "eo": "esperanto", "es": "spanish", "et": "estonian", "eu": "basque",
    "fa": "persian", "fi": "finnish", "fr": "french", "ga": "irish", "hi": "hindi",
    "hu": "hungarian", "hy": "armenian", "id": "indonesian", "it": "italian", "lt": "lithuanian",
    "nb": "norwegian", "ne": "nepali", "nl": "dutch", "nn": "norwegian", "no": "norwegian",
    "pl": "polish", "pt": "portuguese", "ro": "romanian", "ru": "russian", "sr": "serbian",
    "st": "sesotho", "sv": "swedish", "ta": "tamil", "tr": "turkish", "uk": "ukrainian",
    "yi": "yiddish",
}  # fmt: skip
_UNSTEMMED = {
    "bg": "bulgarian", "bn": "bengali", "he": "hebrew", "hr": "croatian", "ja": "japanese",
    "ko": "korean", "lv": "latvian", "ms": "malay", "sk": "slovak", "sl": "slovenian",
    "sw": "swahili", "th": "thai", "ur": "urdu", "vi": "vietnamese", "zh": "chinese",
}  # fmt: skip
_OTHER_ISO_639_1_CODES = """
    aa ab ae af ak am an as av ay az ba be bi bm bo br bs ce ch co cr cu cv cy dv dz ee ff fj fo fy
    gd gl gn gu gv ha ho ht hz ia ie ig ii ik io is iu jv ka kg ki kj kk kl km kn kr ks ku kv kw ky
    la lb lg li ln lo lu mg mh mi mk ml mn mr mt my na nd ng nr nv ny oc oj om or os pa pi ps qu rm
    rn rw sa sc sd se sg si sm sn so sq ss su te tg ti tk tl tn to ts tt tw ty ug uz ve vo wa wo xh
    yo za zu
"""
_SAMPLE_SIZE = 200
_MAX_SAMPLE_CHARACTERS = 300
_ENGLISH_WORDS = {b"the", b"The", b"and", b"with", b"that", b"this", b"This", b"you", b"from"}
_MIN_ENGLISH_FRACTION = 0.8
_MIN_VOTE_SHARE = 0.6
_MIN_MEAN_CONFIDENCE = 0.1


def resolve_language(name: str) -> str:
    """Return the Snowball stemmer name for a language name or a code such as `de` or `pt-BR`.

    A language that has no stemmer resolves to `none`.

    Raises:
        UsageError: If `name` is neither a known language name nor an ISO 639-1 code.
    """
    import Stemmer

    code = name.strip().lower().replace("_", "-").partition("-")[0]
    language = (_STEMMED | _UNSTEMMED).get(code, name.strip().lower())
    if language in _UNSTEMMED.values() or code in _OTHER_ISO_639_1_CODES.split():
        return "none"
    if language in (stemmer_names := [*Stemmer.algorithms(), "none"]):
        return language
    if len(code) <= 3:  # The name that is spelled most like a code is rarely its language.
        raise UsageError(
            f"language must be a two-letter ISO 639-1 code, a name such as german, or none, "
            f"got '{name}'."
        )
    raise make_unknown_name_error("language", name, [*stemmer_names, *_UNSTEMMED.values()])


def detect_language(texts: Iterable[str]) -> tuple[str, str]:
    """Return the stemmer name for `texts`, and a note about it.

    Without a clear majority in a fixed sample, as for mixed languages, the result is `none`.
    """
    encoded = (text[:_MAX_SAMPLE_CHARACTERS].encode(errors="replace") for text in texts)
    sample = heapq.nsmallest(_SAMPLE_SIZE, set(encoded), key=zlib.crc32)
    if (code := _detect_language_code(sample)) is None:
        finding = "No single language was detected, so words are not stemmed"
    elif code in _STEMMED:
        finding = f"Detected language: {_STEMMED[code].title()}"
    else:
        name = _UNSTEMMED[code].title() if code in _UNSTEMMED else code
        finding = f"Detected language: {name}, which has no stemmer"
    return _STEMMED.get(code or "", "none"), f"{finding}. The option language overrides it."


def _detect_language_code(sample: Sequence[bytes]) -> str | None:
    """Return the code with a clear majority of the texts' votes, weighted by confidence."""
    english_count = sum(not _ENGLISH_WORDS.isdisjoint(text.split()) for text in sample)
    if english_count > _MIN_ENGLISH_FRACTION * len(sample):
        return "en"  # Fast path: decompressing the identifier's model takes half a second.
    votes: dict[str, float] = defaultdict(float)
    for text in sample:
        code, confidence = load_identifier().classify(text)
        votes[code] += confidence
    threshold = max(_MIN_VOTE_SHARE * sum(votes.values()), _MIN_MEAN_CONFIDENCE * len(sample))
    return next((code for code, vote in votes.items() if vote > threshold), None)


@cache
def load_identifier() -> Any:
    """Load the identifier for languages with a two-letter code. The others are mostly dialects."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages([code for code in identifier.labels if len(code) == 2])
    return identifier
