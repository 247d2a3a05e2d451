import asyncio
import inspect

import pytest

from clipsize import AsyncClient, Client


class Awaited:
    """An AsyncClient whose calls block, so that one test serves both clients."""

    def __init__(self, runner, client):
        self._runner, self._client = runner, client

    def __getattr__(self, name):
        method = getattr(self._client, name)
        assert inspect.iscoroutinefunction(method)
        return lambda *arguments, **options: self._runner.run(method(*arguments, **options))


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request):
    clients = []

    def make(url, **options):
        options.setdefault("timeout_s", 30)
        blocking = request.param == "blocking"
        clients.append(Client(url, **options) if blocking else Awaited(runner, AsyncClient(url, **options)))
        return clients[-1]

    with asyncio.Runner() as runner:
        yield make
        for client in clients:
            client.close()
