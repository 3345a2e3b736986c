"""One valid model, and for each conformance check a plugin that fails it."""

import pickle
from random import Random, random

import numpy as np

from latentbench import Corpus, Row


class ValidModel:
    uses_labels = True

    def fit(self, data, context):
        self.shift = Random(context.seed).random()

    def encode(self, texts):
        return np.array([[len(text), self.shift] for text in texts])

    def generate(self, request):
        return [request.label] * request.count


class WrongFitSignature(ValidModel):
    def fit(self, data):
        pass


class VariableWidth(ValidModel):
    def encode(self, texts):
        return np.ones((len(texts), len(texts)))


class BatchDependent(ValidModel):
    def encode(self, texts):
        return super().encode(texts) - super().encode(texts).mean(axis=0)


class NanOnEmptyText(ValidModel):
    def encode(self, texts):
        return super().encode(texts) / np.array([[len(text)] for text in texts])


class EmptySamples(ValidModel):
    def generate(self, request):
        return [request.label * (request.label == "positive")] * request.count


class IgnoresRequestSeed(ValidModel):
    def generate(self, request):
        return [str(random()) for _ in range(request.count)]


class MutatesInput(ValidModel):
    def fit(self, data, context):
        super().fit(data, context)
        data.texts.sort()


class IgnoresSeed(ValidModel):
    def fit(self, data, context):
        self.shift = np.random.default_rng().random() * 1e6


class FalselyDeterministic(ValidModel):
    deterministic = True


class IncompleteSave(ValidModel):
    def save(self, folder):
        pass

    def load(self, folder, context):
        self.shift = 5


class SavesPickle(ValidModel):
    def save(self, folder):
        (folder / "shift").write_bytes(pickle.dumps(self.shift))

    def load(self, folder, context):
        self.shift = pickle.loads((folder / "shift").read_bytes())


ROWS = [Row(f"text {index}", "ab"[index % 2]) for index in range(60)]


class SingleRowDataset:
    def load(self):
        return Corpus(ROWS[:1])


class NondeterministicDataset:
    def load(self):
        return Corpus([*ROWS, Row(str(random()), "a")])


class UnseenLabelDataset:
    def load(self):
        return Corpus(ROWS, test=[Row("one", "a"), Row("other", "B")])


class EmptyTextDataset:
    def load(self):
        return Corpus([*ROWS, Row(" ", "a")])
