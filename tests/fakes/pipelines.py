"""scikit-learn estimators that do not import latentbench."""

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

np.random.seed(42)

svd_pipeline = make_pipeline(TfidfVectorizer(), TruncatedSVD(3, n_iter=0))
supervised_pipeline = make_pipeline(TfidfVectorizer(), SelectKBest(chi2, k=4))
classifier_pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression())


def make_character_vectorizer():
    return TfidfVectorizer(analyzer="char")


class LengthTransformer:
    def fit(self, X, y=None):
        assert y is None
        return self

    def transform(self, X):
        return [[len(text), 1] for text in X]
