"""`clipsize serve`, with a trained model, a token and metrics, beside its peers and beside doing nothing.

Each server has one core and the load another. Slices are shuffled, and a ratio is the median over rounds.
Latency is on one connection, and throughput on 16, each sending again as soon as it is answered.
"""

import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from benchmarks.measure import Figure, Timings
from clipsize import Sizer
from clipsize.model_file import model_path
from loadtest.books import encoded, faults, varied_requests
from loadtest.machine import apart, uvicorn
from loadtest.process import HOST, Server, running, serving
from loadtest.traffic import Run, Traffic, quantile

MODELS = Path(__file__).parents[1] / "models"
TOKEN = "a-token-for-the-benchmark"
ROUNDS, SLICE_S, CONNECTIONS = 15, 0.12, 16
OURS, EMPTY, FASTAPI, MOSEC, IDLE_MOSEC = "clipsize", "the empty app", "FastAPI", "mosec", "mosec with no job"
TARGETS = {("median", MOSEC): 3, ("p99", MOSEC): 1.5, ("throughput", MOSEC): 3, ("throughput", FASTAPI): 4}


def mosec(cpus: set[int] | None, **env: str) -> AbstractContextManager[Server]:
    command = [sys.executable, "-m", "benchmarks.peers.on_mosec", "--address", HOST, "--log-level", "warning"]
    return running(lambda port: [*command, "--port", port], ready_path="/", cpus=cpus, env=env)


def servers(cpus: set[int] | None) -> dict[str, AbstractContextManager[Server]]:
    peer = {"PEER_MODEL": str(model_path(MODELS, "DEMO")), "OPENBLAS_NUM_THREADS": "1"}
    return {
        OURS: serving("--models", MODELS, token=TOKEN, cpus=cpus),
        EMPTY: uvicorn("loadtest.empty:app", cpus),
        FASTAPI: uvicorn("benchmarks.peers.on_fastapi:app", cpus, **peer),
        MOSEC: mosec(cpus, **peer),
        IDLE_MOSEC: mosec(cpus),
    }


def shuffled_slices(urls: Mapping[str, str], bodies: list[bytes], connections: int) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = defaultdict(list)
    with ExitStack() as stack:
        targets = {
            name: stack.enter_context(Traffic(url, bodies, token=TOKEN, connections=connections))
            for name, url in urls.items()
        }
        for target in targets.values():
            target.run(2 * SLICE_S)
        shuffler = random.Random(0)
        for _ in range(ROUNDS):
            for name in shuffler.sample(list(targets), len(targets)):
                runs[name].append(targets[name].run(SLICE_S))
    return runs


def figures() -> Iterator[Figure]:
    requests, sizer = varied_requests("DEMO"), Sizer(MODELS)
    expected = [sizer.size(request) for request in requests]
    with apart() as cpus, ExitStack() as stack:
        urls = {name: stack.enter_context(server).url for name, server in servers(cpus).items()}
        single, many = (shuffled_slices(urls, encoded(requests), count) for count in (1, CONNECTIONS))
    wrong: Counter[str] = Counter()
    for name in urls:
        for run in single[name] + many[name]:
            found = faults(requests, run, expected)
            if name in (EMPTY, IDLE_MOSEC):
                del found["not an answer"]
            wrong.update({f"{name}: {fault}": count for fault, count in found.items()})
    yield Figure("answers missing, invalid or at odds with Sizer's", wrong.total(), None, 0, "; ".join(wrong))

    def latencies(share: float) -> Timings:
        return Timings({name: [quantile(run.latencies_s, share) for run in single[name]] for name in urls})

    spacing = Timings({name: [1 / run.answers_per_s for run in many[name]] for name in urls})
    for measure, timings in {"median": latencies(0.5), "p99": latencies(0.99), "throughput": spacing}.items():
        shown = {
            name: f"{1 / time_s:,.0f}/s" if timings is spacing else f"{time_s * 1e6:.0f} µs"
            for name, time_s in zip(urls, map(timings.seconds, urls), strict=True)
        }
        for peer in (MOSEC, FASTAPI, IDLE_MOSEC):
            yield Figure(
                f"{measure}: times as fast as {peer}",
                timings.ratio(peer, OURS),
                at_least=TARGETS.get((measure, peer)),
                detail=f"{shown[OURS]} against {shown[peer]}",
            )
        yield Figure(
            f"{measure}: times as slow as {EMPTY}",
            timings.ratio(OURS, EMPTY),
            at_most=1.3 if measure == "median" else None,
            detail=f"{shown[OURS]} against {shown[EMPTY]}",
        )
