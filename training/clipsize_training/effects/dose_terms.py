"""Functions of the dose whose weighted sum is a curve. Beyond the doses seen, they are held."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Legendre, Polynomial
from numpy.polynomial.legendre import legvander

from clipsize.arrays import Floats
from clipsize_training.effects.evidence import FREE, Prior
from clipsize_training.effects.splines import WAVES, spline_terms

LINEAR_BONUS = 0.05  # log-likelihood a row: a scale must be clearly better to replace the plain one


@dataclass(frozen=True)
class DoseScale:
    """The dose on [−1, 1], as asinh((dose − anchor)/spread): logarithmic in a long tail, else linear."""

    least: float
    greatest: float
    anchor: float
    spread: float

    @classmethod
    def of(cls, doses: Floats) -> "DoseScale":
        """Of a few such scales, the one on which the doses are likeliest to be normal, as in Box–Cox."""
        sample = np.quantile(doses, np.linspace(0, 1, 1001), method="nearest")
        least, low, median, high, greatest = sample[::250]
        width = high - low or doses.std()
        linear = cls(least, greatest, median, 100 * (greatest - least))
        bent = [cls(least, greatest, median, width * factor) for factor in (0.5, 2)]
        bent += [
            cls(least, greatest, end, width / factor) for end in (least, greatest) for factor in (1, 4, 16)
        ]

        def misfit(scale: DoseScale) -> float:
            stretch = np.log(np.hypot(sample - scale.anchor, scale.spread)).mean()
            return float(np.log(scale._raw(sample).std()) + stretch + LINEAR_BONUS * (scale is not linear))

        return min([linear, *bent], key=misfit)

    def _raw(self, doses: Floats) -> Floats:
        return np.arcsinh((doses - self.anchor) / self.spread)

    def __call__(self, doses: Floats) -> Floats:
        start, end = self._raw(np.array([self.least, self.greatest]))
        return np.asarray(np.clip(2 * (self._raw(doses) - start) / (end - start) - 1, -1, 1))

    def grid(self, low: float, high: float, count: int) -> Floats:
        """Doses that are evenly spaced on this scale."""
        start, end = self._raw(np.array([low, high]))
        return np.r_[low, self.anchor + self.spread * np.sinh(np.linspace(start, end, count)[1:-1]), high]


@dataclass(frozen=True)
class Polynomials:
    """Legendre's polynomials of degree 1 and up, which keep the regression well conditioned."""

    scale: DoseScale
    degree: int

    def __call__(self, doses: Floats) -> Floats:
        share = (doses - self.scale.least) / (self.scale.greatest - self.scale.least)
        return np.asarray(legvander(np.clip(2 * share - 1, -1, 1), self.degree)[:, 1:])

    def in_powers(self) -> Floats:
        """Column k holds polynomial k's coefficients of 1, dose, dose², …"""
        powers, domain = np.zeros((self.degree + 1, self.degree + 1)), [self.scale.least, self.scale.greatest]
        for k in range(self.degree + 1):
            powers[: k + 1, k] = Legendre.basis(k, domain).convert(kind=Polynomial).coef
        return powers


@dataclass(frozen=True)
class Smooth:
    """The dose itself, and a spline in the scaled dose, each centred on the fitted doses."""

    scale: DoseScale
    deviation: float
    means: Floats

    @classmethod
    def of(cls, doses: Floats, scale: DoseScale) -> "Smooth":
        deviation = float(doses.std())
        return cls(scale, deviation, cls(scale, deviation, np.zeros(1))(doses).mean(axis=0))

    @staticmethod
    def prior(modifiers: int) -> Prior:
        """For these terms times the modifiers, the first of which is 1. The mean slope is never shrunk."""
        groups = np.tile(np.arange(modifiers) + 2, (3 + WAVES, 1))
        families = np.ones_like(groups)
        groups[:, 0], families[:, 0] = np.r_[0, 1, 1, [2] * WAVES], 0
        families[0, 0] = FREE
        return Prior(groups.ravel(), families.ravel())

    def __call__(self, doses: Floats) -> Floats:
        line = (np.clip(doses, self.scale.least, self.scale.greatest) - self.scale.least) / self.deviation
        return np.column_stack([line, spline_terms(self.scale(doses)).T]) - self.means
