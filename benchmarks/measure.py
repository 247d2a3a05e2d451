"""How every benchmark times and reports."""

import random
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One measured number, with the target that it is held to, if any."""

    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and not self.value >= self.at_least
        return too_low or (self.at_most is not None and not self.value <= self.at_most)

    def row(self) -> str:
        bounds = (("≥", self.at_least), ("≤", self.at_most))
        target = " ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)
        return f"| {self.name} | {self.value:.3g} | {target}{' (missed)' * self.missed} | {self.detail} |"


@dataclass(frozen=True)
class Timings:
    """Seconds a call for each job, one entry a round."""

    rounds: Mapping[str, list[float]]

    def seconds(self, job: str) -> float:
        return statistics.median(self.rounds[job])

    def ratio(self, job: str, other: str) -> float:
        """How many times as long `job` takes as `other`: the median over rounds."""
        return statistics.median(a / b for a, b in zip(self.rounds[job], self.rounds[other], strict=True))


def paired(jobs: Mapping[str, Callable[[], object]], rounds: int = 9, slice_s: float = 0.1) -> Timings:
    """Time jobs in shuffled slices, so that a drift in the machine's speed hits them all alike.

    A slice repeats its job until `slice_s` has passed, and runs it at least once. Warm the jobs first.
    """
    order, shuffler = list(jobs), random.Random(0)
    timings: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        shuffler.shuffle(order)
        for name in order:
            job, calls, elapsed, start = jobs[name], 0, 0.0, time.perf_counter()
            while elapsed < slice_s:
                job()
                calls += 1
                elapsed = time.perf_counter() - start
            timings[name].append(elapsed / calls)
    return Timings(timings)
