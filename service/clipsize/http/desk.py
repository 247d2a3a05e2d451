"""From a route's body to its answer's bytes: the Sizer, with exploration, the decision log and counts.

Each method takes `hurried`. A worker sets it, and gets None back for work that would hold up other
requests; a side process then does that work, with the same code.
"""

from collections.abc import Callable

import msgspec
from msgspec import Raw

from clipsize.decision_log import Budgeted
from clipsize.errors import ClipsizeError
from clipsize.exploration import exploring
from clipsize.http.metrics import Counters
from clipsize.http.settings import Settings
from clipsize.log_writer import LogWriter
from clipsize.parsing import Parser
from clipsize.request import ExplainRequest
from clipsize.sizer import _RAW_BATCH, Sizer, _limit_count, parse_size

HURRIED_BATCH = 32
HURRIED_ALLOCATION = 8


def parse_batch(body: bytes) -> list[Raw]:
    requests = _RAW_BATCH.parse(body).requests
    _limit_count(requests)
    return requests


class _Parts(msgspec.Struct):
    """An allocation, with its requests as they were sent."""

    budget: float
    requests: list[Raw]


_encode = msgspec.json.Encoder().encode
_parse_explain, _parse_parts = Parser(ExplainRequest).parse, Parser(_Parts).parse


class Desk:
    def __init__(self, sizer: Sizer, counters: Counters, settings: Settings, stream: int) -> None:
        """`stream` tells this process's random draws from every other's."""
        self.sizer = sizer  # a reload replaces it whole, so a request that takes it once sees one state
        self.compiled = False  # the routes that are compiled later
        self.counters = counters
        distribution = exploring(settings.explore) if settings.explore else None
        seed = None if settings.seed is None else f"{settings.seed}/{stream}"
        self._draw: Callable[[], float] | None = distribution.sampler(seed) if distribution else None
        self._log = LogWriter(settings.log, distribution, self._tally) if settings.log else None

    def size(self, body: bytes, hurried: bool) -> bytes:
        return self._decide(self.sizer, body)

    def size_batch(self, body: bytes, hurried: bool) -> bytes | None:
        sizer, requests, answers = self.sizer, parse_batch(body), []
        if hurried and len(requests) > HURRIED_BATCH:
            return None
        for request in requests:
            try:
                answers.append(self._decide(sizer, bytes(request)))
            except ClipsizeError as error:
                answers.append(_encode(error.body()))
        return b'{"answers":[%b]}' % b",".join(answers)

    def allocate(self, body: bytes, hurried: bool) -> bytes | None:
        if hurried and (not self.compiled or len(_parse_parts(body).requests) > HURRIED_ALLOCATION):
            return None
        sizer = self.sizer
        allocation = sizer.allocate(body)
        for answer in allocation.answers:
            self.counters.decision(answer)
        if log := self._log:
            parts = _parse_parts(body)
            whole = Budgeted(next(log.ids), parts.budget, len(parts.requests))
            pairs = zip(map(bytes, parts.requests), allocation.answers, strict=True)
            lines = (
                log.line(sizer, parse_size(part).symbol, part, one, 1.0, whole)[1] for part, one in pairs
            )
            log.add(b"".join(lines))
        return _encode(allocation)

    def curve(self, body: bytes, hurried: bool) -> bytes | None:
        return None if hurried and not self.compiled else _encode(self.sizer.curve(body))

    def explain(self, body: bytes, hurried: bool) -> bytes | None:
        if hurried and (not self.compiled or self._is_long(_parse_explain(body))):
            return None
        return _encode(self.sizer.explain(body))

    def close(self) -> None:
        if self._log:
            self._log.close()

    def _decide(self, sizer: Sizer, body: bytes) -> bytes:
        request = parse_size(body)
        size_factor = self._draw() if self._draw else 1.0
        answer = sizer.answer(request, size_factor)
        self.counters.decision(answer)
        if (log := self._log) is None:
            return _encode(answer)
        reply, line = log.line(sizer, request.symbol, body, answer, size_factor)
        log.add(line)
        return reply

    def _is_long(self, request: ExplainRequest) -> bool:
        """A counterfactual is a search, and a network's Shapley values take 2ⁿ of its answers."""
        served = self.sizer.models.get(request.model or request.symbol)
        return (request.target_size, request.target_bps) != (None, None) or bool(served and served.network)

    def _tally(self, outcome: str, records: int) -> None:
        self.counters.add("log_records", outcome, count=records)
