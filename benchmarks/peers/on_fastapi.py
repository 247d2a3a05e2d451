"""FastAPI as its tutorial teaches it: an `async` route with pydantic models in and out."""

from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.peers.job import Job, Levels


class Book(BaseModel):
    bids: Levels
    asks: Levels


class Request(BaseModel):
    book: Book
    forecast_bps: float
    fee_bps: float
    lot_size: float
    max_size: float
    position: float
    request_id: int


class Answer(BaseModel):
    side: str
    size: str
    limit_price: str | None
    expected_price: float | None
    notional: float
    expected_profit: float
    limited_by: str
    model: str
    request_id: int


app, job = FastAPI(), Job.from_environment()


@app.post("/v1/size")
async def size(request: Request) -> Answer:
    return Answer(**job.size(request))


@app.get("/readyz")
async def ready() -> bool:
    return True
