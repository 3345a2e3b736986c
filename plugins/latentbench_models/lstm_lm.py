from dataclasses import dataclass

from latentbench import Context, TrainingData
from latentbench_models.shared.sentences.base import SentenceModel


@dataclass
class LstmLm(SentenceModel):
    """Label-conditioned LSTM language model, trained by maximum likelihood only.

    Both sentence GANs are pretrained in the same way, so this baseline isolates the effect of their
    adversarial training.
    """

    def fit(self, data: TrainingData, context: Context) -> None:
        self.pretrain_generator(data, context, fraction=1.0)
