"""The least change of inputs that reaches a target (Wachter, Mittelstadt and Russell, 2017).

Distance is Σ |change| ÷ the input's median absolute deviation. Where progress is linear in the inputs, the
least change moves the input with the most progress for its distance to its bound, then the next, and so on.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

Point = list[float]
BISECTIONS = 36
CURVED_PROBES = (1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1.0)


@dataclass(frozen=True)
class Input:
    name: str
    value: float
    low: float
    high: float
    deviation: float


def distance(inputs: Sequence[Input], point: Point) -> float:
    return sum(abs(value - one.value) / one.deviation for one, value in zip(inputs, point, strict=True))


def least_change(
    inputs: Sequence[Input],
    progress: Callable[[Point], float],
    reached: Callable[[Point], bool],
    curved: bool,
) -> Point | None:
    """A point that `reached` has accepted, or None. If `curved`, progress is probed after each move."""
    point = [min(max(one.value, one.low), one.high) for one in inputs]
    if reached(point):
        return point
    moves = _moves(inputs, point, progress, curved)
    # A move that reaches the target alone can beat the path where progress is only roughly linear.
    found = [_first_reached(point, *move, reached) for move in moves[-3:-1]]
    for _ in range(3 * len(inputs)):
        if not moves:
            break
        index, value = moves.pop()
        if end := _first_reached(point, index, value, reached):
            found.append(end)
            break
        point = _moved(point, index, value)
        if curved:
            moves = _moves(inputs, point, progress, curved)
    return min(filter(None, found), key=lambda end: distance(inputs, end), default=None)


def _moved(point: Point, index: int, value: float) -> Point:
    return [*point[:index], value, *point[index + 1 :]]


def _moves(
    inputs: Sequence[Input], point: Point, progress: Callable[[Point], float], curved: bool
) -> list[tuple[int, float]]:
    """Each input's best move, as (index, value); the best for its distance last."""
    here, rated = progress(point), []
    for index, (one, start) in enumerate(zip(inputs, point, strict=True)):
        best = (0.0, index, start)
        for bound in {one.low, one.high} - {start}:
            for share in CURVED_PROBES if curved else (1.0,):
                value = bound - (1 - share) * (bound - start)
                gain = progress(_moved(point, index, value)) - here
                if gain > 1e-12 * abs(here):
                    best = max(best, (gain * one.deviation / abs(value - start), index, value))
        if best[0] > 0:
            rated.append(best)
    return [(index, value) for _, index, value in sorted(rated)]


def _first_reached(point: Point, index: int, far: float, reached: Callable[[Point], bool]) -> Point | None:
    if not reached(_moved(point, index, far)):
        return None
    near = point[index]
    for _ in range(BISECTIONS):
        middle = (near + far) / 2
        near, far = (near, middle) if reached(_moved(point, index, middle)) else (middle, far)
    return _moved(point, index, far)
