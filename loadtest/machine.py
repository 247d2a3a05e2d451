"""Sharing one machine between a server and its load."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from loadtest.process import HOST, Server, running


@contextmanager
def apart() -> Iterator[set[int] | None]:
    """Keep this process to one core, and give another for servers: None where that cannot be done."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    if len(allowed) < 2:
        yield None
        return
    os.sched_setaffinity(0, {min(allowed)})
    try:
        yield {max(allowed)}
    finally:
        os.sched_setaffinity(0, allowed)


def uvicorn(app: str, cpus: set[int] | None, **env: str) -> AbstractContextManager[Server]:
    """An ASGI app on uvicorn at its fastest settings."""
    quiet = ["--no-access-log", "--no-proxy-headers", "--no-server-header", "--no-date-header"]
    command = [sys.executable, "-m", "uvicorn", app, "--host", HOST, "--timeout-keep-alive", 3600, *quiet]
    return running(lambda port: [*command, "--port", port], cpus=cpus, env=env)
