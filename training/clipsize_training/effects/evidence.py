"""Ridge penalties chosen by the evidence (marginal likelihood), one for each group of columns."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from clipsize.arrays import Floats, Ints
from clipsize_training.regression.gram import Gram

FREE = -1  # the family of columns that are never shrunk
POOLING = 0.5
LEAST_PENALTY = 1e-9  # a row; keeps collinear columns solvable when the fit is exact


@dataclass(frozen=True)
class Prior:
    """For each column: its group, which shares one variance, and its family of groups that are alike."""

    groups: Ints
    families: Ints

    @classmethod
    def free(cls, width: int) -> "Prior":
        return cls(np.zeros(width, np.int64), np.full(width, FREE))

    def __add__(self, other: "Prior") -> "Prior":
        """These columns, then the other's, with no group or family in common."""
        families = np.where(other.families == FREE, FREE, other.families + self.families.max() + 1)
        return Prior(np.r_[self.groups, other.groups + self.groups.max() + 1], np.r_[self.families, families])


def penalties(gram: Gram, prior: Prior, rounds: int = 15) -> Floats:
    """The ridge penalty σ²/v of each column, for an outcome and columns of about unit size.

    Coefficients b in a group are normal with variance v, and σ² is the noise. MacKay's update is
    v = Σb²/Σγ, where γ is the share of a coefficient that the data determine. We add ν = POOLING
    pseudo-coefficients at the harmonic mean u of the family's variances: v = (Σb² + ν·u)/(Σγ + ν).
    A family in which everything matters then gets a plain ridge, and a sparse one drops its noise.
    """
    _, first, group = np.unique(prior.groups, return_index=True, return_inverse=True)
    _, family = np.unique(prior.families[first], return_inverse=True)
    shrunk, least = prior.families != FREE, LEAST_PENALTY * gram.weight
    variances, penalty = np.ones(len(first)), np.maximum(1.0 * shrunk, least)
    for _ in range(rounds):
        factor, _ = lapack.dpotrf(gram.xx + np.diag(penalty), lower=True)
        root, _ = lapack.dtrtri(factor, lower=True)
        coefficients = root.T @ (root @ gram.xy)
        determined = np.maximum(1 - penalty * np.einsum("ij,ij->j", root, root), 1e-12)
        noise = max(gram.squared_error(coefficients), least) / max(gram.weight - determined.sum(), 1.0)
        squares, counts = np.bincount(group, coefficients**2) + 1e-30, np.bincount(group, determined)
        for _ in range(3):
            typical = np.bincount(family) / np.bincount(family, 1 / variances)
            variances = (squares + POOLING * typical[family]) / (counts + POOLING)
        penalty = np.clip(noise / variances[group] * shrunk, least, 1e6 * gram.weight)
    return np.asarray(penalty)
