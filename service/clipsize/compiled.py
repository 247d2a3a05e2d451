"""The decision for your own Numba code: pass `size_book` what `Sizer.prepare` returns."""

import numpy as np

from clipsize.kernel.many import Prepared, size_book
from clipsize.kernel.terms import Decision, Fault, Limit

__all__ = ["NO_SIGNALS", "Decision", "Fault", "Limit", "Prepared", "size_book"]

NO_SIGNALS = np.empty(0)
