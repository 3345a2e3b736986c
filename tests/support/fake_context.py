import torch

from latentbench import TrainingData
from latentbench.metrics.validation import ValidationScorer


class FakeContext:
    """An in-process `Context` that records progress and notes, and fits models on a corpus."""

    seed, device, precision = 0, "cpu", "float32"

    def __init__(self, corpus, train_size=None):
        self.curve, self.notes = [], []
        self.note = self.notes.append
        self.validation_texts = [example.text for example in corpus.validation]
        self.validation = corpus.validation
        self.set_train_split(corpus.train[:train_size])

    def set_train_split(self, train):
        self.train, self.texts = train, [example.text for example in train]
        validator = ValidationScorer(train, self.validation)
        self.validate_vectors = validator.score_vectors
        self.validate_samples = validator.score_samples

    def progress(self, done, **logged_metrics):
        if logged_metrics:
            self.curve.append(logged_metrics)

    def fit(self, model, unlabelled=()):
        torch.manual_seed(self.seed)
        labels = [example.label for example in self.train]
        model.fit(TrainingData(self.texts, labels, unlabelled, self.validation_texts), self)
        return model

    def score_encoder(self, model):
        return self.validate_vectors(model.encode(self.texts), model.encode(self.validation_texts))
