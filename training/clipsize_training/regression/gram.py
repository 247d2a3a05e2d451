"""Sufficient statistics of a least-squares problem. Those of two sets of rows add."""

from dataclasses import dataclass

import numpy as np

from clipsize.arrays import Floats
from clipsize_training.regression.design import Design


@dataclass(frozen=True)
class Gram:
    """XᵀWX, XᵀWy, yᵀWy and Σw, for a design X, an outcome y and row weights w."""

    xx: Floats
    xy: Floats
    yy: float
    weight: float

    @classmethod
    def of(cls, design: Design, outcome: Floats, weights: Floats | None = None) -> "Gram":
        roots = None if weights is None else np.sqrt(weights)
        target = outcome if roots is None else outcome * roots
        xx, xy = np.zeros((design.width, design.width)), np.zeros(design.width)
        for rows in design.chunks():
            columns = design[rows].columns(None if roots is None else roots[rows])
            xx += columns @ columns.T
            xy += columns @ target[rows]
        return cls(xx, xy, float(target @ target), float(len(design) if weights is None else weights.sum()))

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(self.xx + other.xx, self.xy + other.xy, self.yy + other.yy, self.weight + other.weight)

    def mapped(self, mapping: Floats) -> "Gram":
        """The statistics of the design X·mapping, whose coefficients c stand for mapping·c in X."""
        return Gram(mapping.T @ self.xx @ mapping, mapping.T @ self.xy, self.yy, self.weight)

    def squared_error(self, coefficients: Floats) -> float:
        """Σ w·(y − X·coefficients)² over the rows summed here."""
        flat = coefficients.ravel()
        return float(self.yy - 2 * flat @ self.xy + flat @ self.xx @ flat)
