"""The terms of a smoothing spline on [−1, 1]."""

import numpy as np
from numpy.typing import NDArray

from clipsize.arrays import Floats

WAVES = 10
SPLINE_TERMS = 2 + WAVES


def spline_terms(position: Floats) -> NDArray[np.float32]:
    """Along a new first axis: the position u, u², and 6·sin(kθ)/k² for θ = π(u + 1)/2 and k from 1 to WAVES.

    Each wave has the same curvature, so a ridge penalty on their coefficients penalises roughness.
    """
    u = position.astype(np.float32)  # several times faster, and any fixed function of u is a valid column
    terms = np.empty((SPLINE_TERMS, *u.shape), np.float32)
    terms[0], terms[1] = u, u * u
    angle = (u + 1) * (np.pi / 2)
    twice_cosine, before, wave = 2 * np.cos(angle), np.zeros_like(u), np.sin(angle)
    for k in range(1, WAVES + 1):
        np.multiply(wave, 6 / k**2, out=terms[1 + k])
        before, wave = wave, twice_cosine * wave - before
    return terms
