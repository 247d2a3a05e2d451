"""What a user may choose about a fit. The defaults leave every choice to the data."""

from dataclasses import dataclass
from typing import Literal

from clipsize.errors import ClipsizeError
from clipsize.model import MAX_DEGREE, Network
from clipsize_training.fit.onnx_graph import require_self_contained

Method = Literal["auto", "ols", "orthogonal", "iv"]
BasisName = Literal["auto", "taylor", "sqrt", "piecewise"]


@dataclass(frozen=True)
class Settings:
    method: Method = "auto"
    basis: BasisName = "auto"
    degree: int | None = None
    rank: int | None = None
    ridge: float | None = None
    """The strength of the shrinkage; 0 turns it off."""
    boost: bool = True
    """Whether to try a boosted drift."""
    forecaster: Network | None = None
    """The user's own drift model, in place of a learned one."""
    sample_rows: int = 200_000
    """About how many rows of one outcome are held in memory."""

    @property
    def free_form(self) -> bool:
        """Whether the user has left the curves' form to the data."""
        return self.basis == "auto" and self.degree is None

    def __post_init__(self) -> None:
        lowest = 0 if self.basis == "piecewise" else 1
        if self.degree is not None and not lowest <= self.degree <= MAX_DEGREE:
            raise ClipsizeError(f"--degree is {self.degree}; it must be from {lowest} to {MAX_DEGREE}.")
        if self.rank is not None and self.rank < 1:
            raise ClipsizeError(f"--rank is {self.rank}; it must be at least 1.")
        if self.ridge is not None and not 0 <= self.ridge <= 1e12:
            raise ClipsizeError(f"--ridge is {self.ridge}; it must be from 0 to 1e12.")
        if self.forecaster:
            require_self_contained(self.forecaster.onnx)
