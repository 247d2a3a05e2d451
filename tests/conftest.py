import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout. We have no right to pass it on, so it may be absent."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CLIPSIZE_REQUIRE_DATA") else pytest.skip)(f"no real data in {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def clipsize():
    """Run the real command. It must succeed, unless `fails` is set; it must never show a traceback."""

    def run(*arguments, fails=False):
        command = [sys.executable, "-m", "clipsize", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode != 0) == fails, done.stderr
        return done

    return run
