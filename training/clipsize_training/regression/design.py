"""The design matrix: every term of the dose times every feature."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clipsize.arrays import Floats, Ints

CHUNK_ROWS = 1024  # a chunk of a typical design then stays in the processor's cache


@dataclass(frozen=True)
class Design:
    """Column `t·m + f` is `terms[:, t]·features[:, f]`, for m features. It is never held whole."""

    terms: Floats
    features: Floats

    @classmethod
    def plain(cls, features: Floats) -> "Design":
        """An ordinary regression on `features`."""
        return cls(np.ones((len(features), 1)), features)

    def __len__(self) -> int:
        return len(self.terms)

    def __getitem__(self, rows: slice | Ints) -> "Design":
        return Design(self.terms[rows], self.features[rows])

    @property
    def width(self) -> int:
        return int(self.terms.shape[1] * self.features.shape[1])

    def chunks(self) -> Iterator[slice]:
        return (slice(start, start + CHUNK_ROWS) for start in range(0, len(self), CHUNK_ROWS))

    def columns(self, row_factors: Floats | None = None) -> Floats:
        """The transposed matrix, (width, rows), with each row of the design times its factor."""
        terms = self.terms.T if row_factors is None else self.terms.T * row_factors
        products = np.ascontiguousarray(terms)[:, None] * np.ascontiguousarray(self.features.T)
        return products.reshape(self.width, len(self))

    def predict(self, coefficients: Floats) -> Floats:
        """Fitted values, from coefficients that are flat or shaped (terms, features)."""
        by_term = self.features @ coefficients.reshape(self.terms.shape[1], self.features.shape[1]).T
        fitted: Floats = np.einsum("nt,nt->n", self.terms, by_term)
        return fitted
