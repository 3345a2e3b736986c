"""L2-penalized logistic regression whose memory use is bounded for any number of labels."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from latentbench.interfaces.model import Vectors
from latentbench.utils.arrays import iter_slices, to_dense

_MAX_WEIGHT_COUNT = 2**22  # scikit-learn's L-BFGS takes about 200 bytes for each weight.
_MAX_LOGIT_COUNT = 2**24
_MAX_SCIKIT_LEARN_LABELS = 256
_LOGITS_PER_BLOCK = 2**22
_SOLVER_OPTIONS = {"maxcor": 5, "ftol": 1e-5}


class LinearModel(NamedTuple):
    """Weights of shape (dimensions, labels), and an intercept for each label."""

    weights: Vectors
    intercepts: NDArray[np.float64]

    def iter_logits(self, vectors: Any) -> Iterator[tuple[slice, NDArray[np.float64]]]:
        """Yield blocks of the rows of `vectors`, each with its logits."""
        for rows in iter_slices(vectors.shape[0], _LOGITS_PER_BLOCK // len(self.intercepts)):
            logits = to_dense(vectors[rows] @ self.weights)
            logits += self.intercepts
            yield rows, logits


def fit_multinomial(
    vectors: Any, codes: NDArray[np.intp], alpha: float, max_iterations: int
) -> LinearModel:
    """Fit a softmax classifier to label codes, of which each from 0 to the largest must occur."""
    from sklearn.linear_model import LogisticRegression

    label_count = int(codes.max()) + 1
    if (
        label_count > _MAX_SCIKIT_LEARN_LABELS
        or label_count * vectors.shape[1] > _MAX_WEIGHT_COUNT
        or label_count * vectors.shape[0] > _MAX_LOGIT_COUNT
    ):
        targets = sparse.eye_array(label_count, format="csr")[codes]
        return _BlockedProblem(vectors, targets, alpha, is_multinomial=True).fit_model(
            max_iterations
        )
    model = LogisticRegression(alpha=alpha, solver="lbfgs", max_iter=max_iterations)
    model.fit(vectors, codes)
    padding = label_count - len(model.coef_)  # With two labels, the first one's logit is 0.
    weights = np.pad(model.coef_, ((padding, 0), (0, 0))).T
    return LinearModel(np.ascontiguousarray(weights), np.pad(model.intercept_, (padding, 0)))


def fit_one_vs_rest(
    vectors: Any, targets: sparse.csr_array, alpha: float, max_iterations: int
) -> LinearModel:
    """Fit a binary classifier to each column of the 0/1 matrix `targets`."""
    return _BlockedProblem(vectors, targets, alpha, is_multinomial=False).fit_model(max_iterations)


class _BlockedProblem:
    """scikit-learn's objective, evaluated in blocks of rows and minimized by L-BFGS.

    If sparse vectors would need more than `_MAX_WEIGHT_COUNT` weights, a label has weights only for
    the dimensions that occur in its rows, so there are no more weights than nonzero inputs.
    """

    def __init__(
        self, vectors: Any, targets: sparse.csr_array, alpha: float, is_multinomial: bool
    ) -> None:
        self._vectors, self._targets = vectors.astype(float, copy=False), targets
        self._alpha, self._is_multinomial = alpha, is_multinomial
        self._shape = vectors.shape[1], targets.shape[1]
        self._mean = self._vectors.mean(axis=0)
        self._support: Any = None
        if sparse.issparse(vectors) and np.prod(self._shape) > _MAX_WEIGHT_COUNT:
            self._support = sparse.csr_array(abs(self._vectors).T @ targets).tocoo()

    def fit_model(self, max_iterations: int) -> LinearModel:
        from scipy.optimize import minimize

        row_count = self._vectors.shape[0]
        priors = (self._targets.sum(axis=0) + 0.5) / (row_count + 1)
        # The parameters are scaled by the diagonal of the Hessian at the starting point.
        curvatures = row_count * priors * (1 - priors)
        variances = np.maximum((self._vectors**2).mean(axis=0) - self._mean**2, 0)
        diagonal = np.append(
            self._compute_outer_product(variances, curvatures) + self._alpha, curvatures
        )
        scales, start = diagonal**-0.5, np.zeros(len(diagonal))
        start[-len(priors) :] = np.log(priors if self._is_multinomial else priors / (1 - priors))

        def compute_scaled_loss(scaled: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            loss, gradient = self._compute_loss(scaled * scales)
            return loss, gradient * scales

        options = _SOLVER_OPTIONS | {"maxiter": max_iterations}
        result = minimize(
            compute_scaled_loss, start / scales, jac=True, method="L-BFGS-B", options=options
        )
        return self._create_model(result.x * scales)

    def _create_model(self, parameters: NDArray[np.float64]) -> LinearModel:
        """Unpack `parameters`, whose intercepts are those for centered vectors."""
        values, intercepts = np.split(parameters, [-self._shape[1]])
        weights = (
            values.reshape(self._shape)
            if self._support is None
            else sparse.csr_array((values, self._support.coords), self._shape)
        )
        return LinearModel(weights, intercepts - self._mean @ weights)

    def _compute_loss(self, parameters: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        values = parameters[: -self._shape[1]]
        loss, gradient = self._alpha * (values @ values) / 2, self._alpha * values
        intercept_gradient = np.zeros(self._shape[1])
        for rows, logits in self._create_model(parameters).iter_logits(self._vectors):
            positives = self._targets[rows].nonzero()
            loss -= logits[positives].sum()
            loss += self._convert_to_probabilities(logits)
            logits[positives] -= 1
            intercept_gradient += logits.sum(axis=0)
            gradient += self._compute_transposed_product(self._vectors[rows], logits)
        gradient -= self._compute_outer_product(self._mean, intercept_gradient)
        return float(loss), np.append(gradient, intercept_gradient)

    def _convert_to_probabilities(self, logits: NDArray[np.float64]) -> float:
        """Replace `logits` by probabilities, and return the sum of the log partition functions."""
        shifts = logits.max(axis=1, keepdims=True) if self._is_multinomial else logits.clip(min=0)
        logits -= shifts
        np.exp(logits, out=logits)
        totals = logits.sum(1, keepdims=True) if self._is_multinomial else logits + np.exp(-shifts)
        logits /= totals
        return float(shifts.sum() + np.log(totals).sum())

    def _compute_outer_product(self, by_dimension: Any, by_label: Any) -> Any:
        """Return the entries of an outer product that have a weight."""
        if self._support is None:
            return np.outer(by_dimension, by_label).ravel()
        return by_dimension[self._support.row] * by_label[self._support.col]

    def _compute_transposed_product(self, vectors: Any, residuals: NDArray[np.float64]) -> Any:
        """Return the entries of `vectors.T @ residuals` that have a weight."""
        if self._support is None:
            return (vectors.T @ residuals).ravel()
        (dimensions, labels), columns = self._support.coords, vectors.T.tocsr()
        used, entries = np.flatnonzero(np.diff(columns.indptr)), np.zeros(len(labels))
        for block in iter_slices(len(used), _LOGITS_PER_BLOCK // self._shape[1]):
            selected = np.flatnonzero(np.isin(dimensions, used[block], kind="table"))
            product = columns[used[block]] @ residuals
            rows = used[block].searchsorted(dimensions[selected])
            entries[selected] = product[rows, labels[selected]]
        return entries
