"""Writing the decision log. The request path only adds to a queue; a thread deals with the disk."""

import logging
import os
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from io import FileIO
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import asdict

from clipsize import model_file
from clipsize.answers import Answer
from clipsize.decision_log import FILE_PATTERN, HEADER_LINE, Budgeted, Logged, kept_models
from clipsize.exploration import Distribution
from clipsize.instruments import Instrument
from clipsize.model import BOOK_MODEL, Model
from clipsize.sizer import Sizer

FLUSH_S = 0.25
ROTATE_BYTES = 256 << 20
ROTATE_S = 3600.0
MAX_QUEUED_BYTES = 128 << 20

_LOG = logging.getLogger(__name__)
_encode = msgspec.json.Encoder().encode


class LogWriter:
    """One process's share of a log. `tally(outcome, records)` hears what was `written` and `dropped`."""

    def __init__(
        self, folder: Path, distribution: Distribution | None, tally: Callable[[str, int], None]
    ) -> None:
        self._folder, self._tally = folder, tally
        self._distribution: Any = distribution and Raw(_encode(distribution))
        self._name = secrets.token_hex(6)
        self.ids = map(f"{self._name}-{{}}".format, count(1))
        self._lines: deque[bytes] = deque()
        # Each of these has one thread that adds to it, so neither needs a lock.
        self._queued_bytes = self._taken_bytes = 0
        self._labels = {BOOK_MODEL}
        self._models: deque[tuple[str, Model]] = deque()
        self._file: FileIO | None = None
        self._file_numbers, self._opened_s = count(1), 0.0
        self._failing = False
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)
        self._thread.start()

    def line(
        self,
        sizer: Sizer,
        symbol: str,
        body: bytes,
        answer: Answer,
        size_factor: float,
        allocation: Budgeted | None = None,
    ) -> tuple[bytes, bytes]:
        """Give the answer its id. Returns its JSON, and its line for `add`."""
        answer.decision_id = decision_id = next(self.ids)
        if (label := answer.model) not in self._labels:
            self._labels.add(label)
            self._models.append((label, sizer.models[label.rpartition("@")[0]].model))
        instruments, reply = sizer.instruments, _encode(answer)
        encoded: Any = Raw(reply)
        record = Logged(
            decision_id,
            time.time() * 1000,
            Raw(body.replace(b"\n", b" ").replace(b"\r", b" ")),  # in JSON, these can only be white space
            _rules(instruments.symbols.get(symbol, instruments.defaults)),
            encoded,
            size_factor,
            None if allocation else self._distribution,
            allocation,
        )
        return reply, _encode(record) + b"\n"

    def add(self, lines: bytes) -> None:
        """Lines that are added together stay together."""
        if self._queued_bytes - self._taken_bytes > MAX_QUEUED_BYTES:
            self._drop(lines, "the disk does not keep up")
        else:
            self._queued_bytes += len(lines)
            self._lines.append(lines)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _keep_writing(self) -> None:
        while not self._closed.wait(FLUSH_S):
            self._flush()
        self._flush()
        self._close_file()

    def _flush(self) -> None:
        chunks = [self._lines.popleft() for _ in range(len(self._lines))]
        if not chunks:
            return
        content, done = b"".join(chunks), 0
        try:
            self._keep_models()
            file = self._current_file()
            while done < len(content):
                done += file.write(memoryview(content)[done:])
            os.fsync(file.fileno())
        except OSError as error:
            self._drop(content[done:], str(error))
            if done:  # its last line may be torn, so nothing may follow it
                self._close_file()
        else:
            if self._failing:
                _LOG.info("The decision log is being written again.")
            self._failing = False
        self._taken_bytes += len(content)
        self._tally("written", content.count(b"\n", 0, done))

    def _keep_models(self) -> None:
        while self._models:
            label, model = self._models[0]
            folder = kept_models(self._folder, label)
            if not model_file.model_path(folder, model.name).exists():
                model_file.save(model, folder)
            self._models.popleft()

    def _current_file(self) -> FileIO:
        if file := self._file:
            status, fresh = os.fstat(file.fileno()), time.monotonic() - self._opened_s < ROTATE_S
            if fresh and status.st_size < ROTATE_BYTES and status.st_nlink:
                return file
            self._close_file()
        self._folder.mkdir(parents=True, exist_ok=True)
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        path = self._folder / FILE_PATTERN.replace("*", f"{now}-{self._name}-{next(self._file_numbers):06}")
        file = FileIO(path, "x")
        try:
            if file.write(HEADER_LINE) != len(HEADER_LINE):
                raise OSError(f"there is no room for {path}")
        except OSError:
            file.close()
            path.unlink()
            raise
        self._file, self._opened_s = file, time.monotonic()
        return file

    def _close_file(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
        self._file = None

    def _drop(self, lines: bytes, reason: str) -> None:
        self._tally("dropped", lines.count(b"\n"))
        if not self._failing:
            _LOG.error(f"Decisions are not being logged in {self._folder}: {reason}. Answers go on.")
        self._failing = True


@lru_cache(maxsize=16_384)
def _rules(instrument: Instrument) -> Any:
    return Raw(_encode({name: value for name, value in asdict(instrument).items() if value is not None}))
