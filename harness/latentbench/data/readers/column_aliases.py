"""Recognized column names and split names, in normalized form."""

import re
import unicodedata

_SEPARATORS = re.compile(r"[\s_\-\ufeff]+")

# TEXT_TIERS and LABEL_TIERS are in order of priority.
TEXT_TIERS = (
    {"text", "texts", "texte", "texto", "testo", "tekst", "текст", "文本", "テキスト"},
    {
        "body", "content", "review", "sentence", "message", "comment", "description", "document",
        "tweet", "utterance", "abstract", "feedback", "phrase", "review text", "comment text",
        "full text", "内容", "本文",
    },
)  # fmt: skip
LABEL_TIERS = (
    {"label", "labels", "метка", "标签", "ラベル"},
    {
        "class", "category", "target", "sentiment", "topic", "intent", "tag", "polarity",
        "kategorie", "klasse", "catégorie", "categoría", "категория", "类别", "カテゴリ",
    },
)  # fmt: skip
LABEL_LIST_NAMES = {
    "tags", "categories", "classes", "topics", "intents", "genres", "cats", "choices", "accept",
}  # fmt: skip
SCORE_NAMES = {"score", "similarity", "similarity score", "sim", "relatedness", "relatedness score"}
QUERY_NAMES = {
    "query", "queries", "question", "questions", "q", "frage", "pregunta", "вопрос", "问题",
}  # fmt: skip
DOCUMENT_NAMES = {
    "document", "passage", "answer", "answers", "a", "response", "reply", "antwort", "réponse",
    "respuesta", "ответ", "答案", "回答",
}  # fmt: skip
SPLIT_COLUMNS = {"split", "set", "subset", "partition", "fold", "dataset"}
TEXT_NAMES = set[str]().union(*TEXT_TIERS)
LABEL_NAMES = set[str]().union(*LABEL_TIERS)
HEADER_NAMES = {"id", "split"} | TEXT_NAMES | LABEL_NAMES
HEADER_WORDS = {
    *HEADER_NAMES, *QUERY_NAMES, *DOCUMENT_NAMES, "title", "subject", "headline", "summary",
    "remark", "note", "post", "email", "sms", "ticket", "input", "prompt",
} - {"a", "q"}  # fmt: skip
"""Words that suggest a header, but do not select a column."""

SPLIT_BY_ALIAS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev", "development"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["unlabelled", "unlabeled", "unsup"], "unlabelled"),
}


def normalize_name(name: object) -> str:
    """Return `name` case-folded, with each run of spaces, `_` and `-` replaced by one space."""
    return _SEPARATORS.sub(" ", unicodedata.normalize("NFC", str(name))).strip().casefold()
