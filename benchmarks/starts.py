"""How long a user waits for help, and for a server's first and second start."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

from benchmarks.measure import Figure, paired
from benchmarks.serving import MODELS
from loadtest.process import serving

COMMANDS = {
    "clipsize --help": (["-m", "clipsize", "--help"], 0.3),
    "importing Client": (["-c", "from clipsize import Client"], None),
}


def figures() -> Iterator[Figure]:
    for name, (arguments, at_most) in COMMANDS.items():
        job = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        yield Figure(f"{name}, seconds", paired({name: job}, rounds=5).seconds(name), at_most=at_most)
    with TemporaryDirectory() as cache:
        for name, at_most in (("first start, compiling", 20), ("second start", 3)):
            with serving("--models", MODELS, env={"NUMBA_CACHE_DIR": cache}) as server:
                yield Figure(f"{name}, seconds", server.ready_s, at_most=at_most)
