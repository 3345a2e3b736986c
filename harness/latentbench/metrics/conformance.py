"""Label conformance and downstream utility of generated samples."""

from dataclasses import replace
from functools import partial

from latentbench.interfaces.dataset import DataSummary, Row
from latentbench.interfaces.metric import Sampled, Score, ScoreInfo
from latentbench.metrics.casing import apply_language_casing
from latentbench.metrics.judge import Judge
from latentbench.metrics.judge_validation import validate_judge

_LEGEND = (
    "Conforms is the fraction of samples to which the judge assigns the requested label. The "
    "default judge is a naive-Bayes-weighted logistic regression, fitted on texts that no "
    "model trains on."
)


class Conformance:
    """Fraction of samples that have the requested label, and their utility as training data.

    `conformance` uses a judge that is fitted only on text that no model trains on. `utility` is
    the test accuracy of the same type of classifier, fitted on the samples alone.
    `judged_label_count` is the number of labels that the judge recognizes in real text.
    """

    version = 2

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        chance, header = 1 / len(data.label_counts["train"]), ("Conforms", "mean")
        info = partial(ScoreInfo, bounds=(0, 1), table="Generation")
        return {
            "conformance": info(
                "conformance",
                chance=chance,
                description=_LEGEND,
                header=header,
                purpose="Generation",
                in_summary=True,
            ),
            "utility": info("utility", header=("Utility", "")),
            "judged_label_count": ScoreInfo("judged labels", (0, None), table=None),
        }

    def calibrate_scores(
        self, infos: dict[str, ScoreInfo], sampled: Sampled
    ) -> dict[str, ScoreInfo]:
        validation = validate_judge(sampled.corpus)
        chance = 1 / len(validation.judged_labels) if validation.judged_labels else None
        return infos | {
            "conformance": replace(infos["conformance"], chance=chance),
            "judged_label_count": replace(infos["judged_label_count"], alert=validation.note),
        }

    def score_samples(self, sampled: Sampled) -> dict[str, Score]:
        sampled = apply_language_casing(sampled)
        samples, validation, scores = sampled.samples, validate_judge(sampled.corpus), {}
        judged = {label: samples[label] for label in validation.judged_labels if label in samples}
        if validation.judge and judged:
            scores = validation.judge.score_conformance(judged)
        test = [row for row in sampled.corpus.test if row.label in samples]
        if test and len(samples) > 1:
            classifier = Judge([Row(text, label) for label in samples for text in samples[label]])
            predicted = classifier.predict([row.text for row in test])
            scores["utility"] = Score.mean(predicted == [row.label for row in test])
        return scores | {"judged_label_count": Score(len(judged))}
