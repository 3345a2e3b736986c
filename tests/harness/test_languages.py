import pytest
import Stemmer

from latentbench import Corpus, Row, Sampled, UsageError, tokenize, words
from latentbench.data.languages import _STEMMED, detect_language, resolve_language
from latentbench.interfaces.text import normalize_text
from latentbench.metrics.bleu import Bleu
from latentbench.metrics.diversity import Diversity
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader

SAMPLES = {
    "english": ["My card was charged twice", "the parcel never arrived", "reset my password"],
    "german": ["Der Drucker geht nicht", "Ich habe mein Passwort vergessen", "Rechnung fehlt"],
    "french": ["Le colis est arrivé en retard", "Je veux être remboursé", "mot de passe oublié"],
    "spanish": ["No puedo entrar en mi cuenta", "El pedido llegó roto", "quiero un reembolso"],
    "russian": ["Посылка пришла вчера", "Деньги списали дважды", "Это отличный чайник"],
    "ukrainian": ["Пакунок ще не прийшов", "Гроші списали двічі", "Це чудовий чайник"],
    "turkish": ["Kargom hala gelmedi", "Şifremi unuttum", "Ürün çok güzel"],
    "none": ["荷物がまだ届きません", "パスワードを忘れました", "返金してください"],
}
DOTLESS_WORD = "k\u0131r\u0131k"


def load_summary(options=None, **fields):
    rows = [Row(f"{text} {n}", text[0]) for text in SAMPLES["german"] for n in range(20)]
    config = PluginConfig("data", "", options or {}, instance=Corpus(rows, **fields))
    return DatasetLoader.from_config(config).load().summary


@pytest.mark.parametrize("language", SAMPLES)
def test_language_of_short_texts_is_detected(language):
    assert detect_language(SAMPLES[language])[0] == language


@pytest.mark.parametrize(
    "texts", [[], ["", "12"], [*SAMPLES["german"], *SAMPLES["french"], *SAMPLES["russian"]]]
)
def test_uncertain_language_disables_stemming(texts):
    assert detect_language(texts)[0] == "none"


def test_language_is_detected_unless_it_is_set():
    summary = load_summary()
    assert (summary.language, Corpus([]).language) == ("german", "english")
    assert "Detected language: German. The option language overrides it." in summary.notes
    assert load_summary(language="english").language == "english"
    assert load_summary({"language": "fr"}, language="english").language == "french"


def test_every_snowball_language_has_a_code():
    variants = {"porter", "dutch_porter", "earlymodernenglish"}
    assert set(map(resolve_language, _STEMMED)) == set(Stemmer.algorithms()) - variants


def test_code_without_a_stemmer_is_accepted_and_an_invalid_code_gets_no_suggestion():
    assert [resolve_language(code) for code in ("uk", "he", "is_IS")] == [
        "ukrainian",
        *["none"] * 2,
    ]
    with pytest.raises(UsageError, match=r"^language must be .* got 'xx'\.$"):
        resolve_language("xx")


def test_lowercasing_follows_the_language():
    for split_text in (words, tokenize):
        assert split_text("KIRIK İYİ", "turkish") == [DOTLESS_WORD, "iyi"]
        assert split_text("KIRIK") == ["kirik"]
    assert normalize_text("KIRIK İYİ") == normalize_text(f"{DOTLESS_WORD} iyi")


def test_generation_metrics_lowercase_by_language():
    rows = [Row("KIRIK İYİ", "a")]
    sampled = Sampled({"a": [f"{DOTLESS_WORD} iyi"] * 2}, Corpus(rows, rows, language="turkish"))
    scores = Bleu().score_samples(sampled) | Diversity().score_samples(sampled)
    assert [scores[name].value for name in ("bleu_2", "novelty", "copy_rate")] == [1, 0, 1]


def test_emoji_are_words_only_on_request():
    assert words("ok👍🏽 © 🇩🇪 😡😡") == ["ok"]
    assert words("ok👍🏽 © 🇩🇪 😡😡", emoji=True) == ["ok", "👍", "🇩🇪", "😡", "😡"]


def test_plain_english_does_not_load_the_identifier(monkeypatch):
    monkeypatch.delattr("latentbench.data.languages.load_identifier")
    assert detect_language(f"Where is the parcel {n}?" for n in range(9))[0] == "english"


def test_english_titles_in_some_texts_do_not_decide_the_language():
    titles = ["Beauty and the Beast", "Metropolis", "Gone with the Wind"]
    texts = [f"Ich habe {title} gestern gesehen und fand ihn wunderschön." for title in titles]
    assert detect_language(texts)[0] == "german"
