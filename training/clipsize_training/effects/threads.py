"""Keeping linear algebra's threads out of LightGBM's way."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices are too narrow to gain from more, and idle BLAS threads spin on the cores."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
