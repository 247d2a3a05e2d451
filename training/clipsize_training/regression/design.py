"""The design matrix: every term of the dose times every feature."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clipsize.arrays import Floats, Ints

CHUNK_ROWS = 3072  # few enough to stay in the processor's cache, many enough that threads seldom queue


@dataclass(frozen=True)
class Design:
    """Column `t·m + f` is `terms[:, t]·features[:, f]`, for m features. It is never held whole.

    `plus` is a design of the same width that is added to it, and `controls` are further columns.
    """

    terms: Floats
    features: Floats
    plus: "Design | None" = None
    controls: Floats | None = None

    @classmethod
    def plain(cls, features: Floats) -> "Design":
        """An ordinary regression on `features`."""
        return cls(np.ones((len(features), 1)), features)

    def __len__(self) -> int:
        return len(self.terms)

    def __getitem__(self, rows: slice | Ints) -> "Design":
        plus = None if self.plus is None else self.plus[rows]
        controls = None if self.controls is None else self.controls[rows]
        return Design(self.terms[rows], self.features[rows], plus, controls)

    @property
    def control_count(self) -> int:
        return 0 if self.controls is None else int(self.controls.shape[1])

    @property
    def width(self) -> int:
        return int(self.terms.shape[1] * self.features.shape[1]) + self.control_count

    def chunks(self) -> Iterator[slice]:
        return (slice(start, start + CHUNK_ROWS) for start in range(0, len(self), CHUNK_ROWS))

    def columns(self, row_factors: Floats | None = None, room: Floats | None = None) -> Floats:
        """The transposed matrix, (width, rows), with each row of the design times its factor.

        `room` is a flat array to build it in: fresh memory for every chunk costs as much as the products.
        """
        terms = self.terms.T if row_factors is None else self.terms.T * row_factors
        shape = (len(terms), self.features.shape[1], len(self))
        out = None if room is None else room[: math.prod(shape)].reshape(shape)
        products = np.multiply(
            np.ascontiguousarray(terms)[:, None], np.ascontiguousarray(self.features.T), out=out
        )
        columns: Floats = products.reshape(self.width - self.control_count, len(self))
        if self.plus is not None:
            columns += self.plus.columns(row_factors)
        if self.controls is None:
            return columns
        return np.vstack([columns, self.controls.T * (1 if row_factors is None else row_factors)])

    def predict(self, coefficients: Floats) -> Floats:
        """Fitted values, from coefficients that are flat or shaped (terms, features)."""
        tensor, others = np.split(coefficients.ravel(), [self.width - self.control_count])
        by_term = self.features @ tensor.reshape(self.terms.shape[1], self.features.shape[1]).T
        fitted: Floats = np.einsum("nt,nt->n", self.terms, by_term)
        if self.plus is not None:
            fitted += self.plus.predict(tensor)
        return fitted if self.controls is None else fitted + self.controls @ others
