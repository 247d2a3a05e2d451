"""Penalised least squares from a Gram matrix."""

from dataclasses import dataclass

import numpy as np

from clipsize.arrays import Floats
from clipsize_training.regression.gram import Gram

# Relative to the largest eigenvalue. Summing a Gram matrix leaves rounding errors a little below this.
RANK_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Solution:
    """Flat coefficients, and `bread`, the inverse of the penalised Gram matrix that gave them."""

    coefficients: Floats
    bread: Floats


def inverse(matrix: Floats) -> Floats:
    """A generalised inverse of a positive semi-definite matrix, whatever the units of its columns."""
    norms = np.sqrt(np.maximum(np.diag(matrix), 0.0))
    scales = np.divide(1.0, norms, out=np.zeros_like(norms), where=norms > 0)
    values, vectors = np.linalg.eigh(matrix * np.outer(scales, scales))
    kept = values > RANK_TOLERANCE * values.max(initial=0.0)
    half = scales[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    result: Floats = half @ half.T
    return result


def ridge(gram: Gram, penalty: Floats | float = 0.0) -> Solution:
    """Minimise Σ w·(y − X·b)² + bᵀPb. The penalty P is a matrix, its diagonal, or one number for that.

    An empty column gets a coefficient of zero, and collinear columns share theirs.
    """
    matrix = np.asarray(penalty) if np.ndim(penalty) == 2 else np.eye(len(gram.xy)) * penalty
    bread = inverse(gram.xx + matrix)
    return Solution(bread @ gram.xy, bread)


def orthonormaliser(moments: Floats, tolerance: float = 1e-12) -> Floats:
    """Gram–Schmidt from second moments: M such that the columns of X·M have moments of identity.

    A column is left out if the mean square of what it adds to the earlier ones is under `tolerance`.
    """
    mapping = np.zeros((len(moments), 0))
    for column in np.eye(len(moments)):
        new = column - mapping @ (mapping.T @ (moments @ column))
        if (mean_square := new @ moments @ new) > tolerance:
            mapping = np.column_stack([mapping, new / np.sqrt(mean_square)])
    return mapping
