"""mosec at its quickest for this job: one stage, no batching delay, and msgspec for JSON."""

# mypy: disable-error-code="no-untyped-call"
import os
from typing import Any

import msgspec
from mosec import Server, Worker

from benchmarks.peers.job import Job, Levels


class Book(msgspec.Struct):
    bids: Levels
    asks: Levels


class Request(msgspec.Struct):
    book: Book
    forecast_bps: float
    fee_bps: float
    lot_size: float
    max_size: float
    position: float
    request_id: int


decode = msgspec.json.Decoder(Request).decode


class Sizing(Worker):
    def __init__(self) -> None:
        super().__init__()
        self.job = Job.from_environment()

    def deserialize(self, data: bytes) -> Request:
        return decode(data)

    def forward(self, data: Request) -> dict[str, Any]:
        return self.job.size(data)

    def serialize(self, data: Any) -> bytes:
        return msgspec.json.encode(data)


class Idle(Worker):
    """No job at all, to show what mosec itself costs."""

    def deserialize(self, data: bytes) -> bytes:
        return data

    def forward(self, data: bytes) -> dict[str, Any]:
        return {}


if __name__ == "__main__":
    server = Server()
    server.append_worker(Sizing if "PEER_MODEL" in os.environ else Idle, route="/v1/size")
    server.run()
