"""The two kinds of process that the supervisor forks: workers answer HTTP, side processes run errands."""

import asyncio
import select
import socket
import threading
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

import uvicorn

from clipsize.http import scheduling
from clipsize.http.admission import Admission
from clipsize.http.app import build_app
from clipsize.http.connection import Connection
from clipsize.http.desk import Desk
from clipsize.http.errands import Errands
from clipsize.http.settings import Settings
from clipsize.http.updates import follow

BACKLOG = 2048
DRAIN_S = 10


class Worker(uvicorn.Server):
    def __init__(self, desk: Desk, work: Errands, reports: Errands, settings: Settings) -> None:
        self._admission, self._grace_s = Admission(settings.token), settings.grace_s
        app = build_app(desk, work, reports, lambda: self.should_exit, bool(settings.token))
        self._protocol: Any = partial(Connection, desk, self._admission, app)
        options: dict[str, Any] = {"ws": "none", "lifespan": "off", "log_config": None, "backlog": BACKLOG}
        options |= {"http": self._protocol, "timeout_graceful_shutdown": DRAIN_S}
        super().__init__(uvicorn.Config(app, **options))

    def handle_exit(self, sig: int = 0, frame: FrameType | None = None) -> None:
        """Unlike uvicorn's, it does not raise the signal again at the end, so the exit code is 0."""
        self.should_exit = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._admission.pulse()
        await super().startup([listener.dup() for listener in sockets or ()])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.server_state.lame_duck = True
        for connection in self.server_state.connections:
            connection.retire()  # type: ignore[call-arg]
        await asyncio.sleep(self._grace_s)
        for server in self.servers:
            server.close()
        # Closing a listener resets the connections that wait in its queue, so take those first.
        late = []
        for listener in sockets or ():
            with listener, suppress(OSError):
                listener.setblocking(False)
                while True:
                    late.append(listener.accept()[0])
        for peer in late:
            protocol = partial(self._protocol, self.server_state)
            await asyncio.get_running_loop().connect_accepted_socket(protocol, peer)
        await super().shutdown()


def answer_requests(
    desk: Desk,
    link: socket.socket,
    listener: socket.socket,
    work: Errands,
    reports: Errands,
    settings: Settings,
) -> None:
    worker = Worker(desk, work, reports, settings)
    follow(link, desk, worker.handle_exit)
    scheduling.go_first()
    worker.run([listener])


def run_errands(desk: Desk, link: socket.socket, work: Errands) -> None:
    scheduling.give_way()
    stopped = threading.Event()
    follow(link, desk, stopped.set)
    while not stopped.is_set():
        if select.select([work.outlet], [], [], 0.05)[0]:
            work.run_one(lambda method, body: getattr(desk, method)(body, False))
