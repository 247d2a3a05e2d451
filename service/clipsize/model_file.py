"""Models on disk: `FOLDER/NAME/model.clipsize`, with the one it replaced beside it.

A file is one line of JSON (format, version, SHA-256 of the rest) and then the model as JSON, in which an
array is its shape and its little-endian float64 bytes in base64.
"""

import hashlib
import os
import shutil
from base64 import b64decode
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from clipsize.atomic import replacing
from clipsize.errors import ClipsizeError
from clipsize.model import BOOK_MODEL, Model

FORMAT = "clipsize-model"
VERSION = 1
FILE_NAME = "model.clipsize"
PREVIOUS_NAME = "previous.clipsize"

_CHECKSUMS: WeakKeyDictionary[Model, str] = WeakKeyDictionary()
"""Of loaded models. A changed copy is another object, and so never passes for the file."""


class _Header(msgspec.Struct):
    format: str
    version: int
    sha256: str = ""


def model_path(folder: Path, name: str) -> Path:
    """Any name is one plain folder: `BTC/USDT:USDT` becomes `BTC%2FUSDT%3AUSDT`."""
    if name in ("", BOOK_MODEL):
        raise ClipsizeError(f"a model cannot be named {name!r}; give it another name")
    escaped = quote(name, safe="")
    return folder / ("%2E" + escaped[1:] if escaped[0] == "." else escaped) / FILE_NAME


def model_paths(folder: Path) -> dict[str, Path]:
    """Every model in a folder, by name."""
    if not folder.is_dir():
        raise ClipsizeError(f"the models folder {folder} does not exist; `clipsize train --out` makes one")
    return {name: Path(place) for name, place in model_places(folder).items() if Path(place).exists()}


def model_places(folder: Path) -> dict[str, str]:
    """Where each subfolder's model would be. Plain strings, as a server polls a thousand of them."""
    entries = sorted(os.listdir(folder))  # noqa: PTH208
    names = (entry for entry in entries if entry[0] != "." and entry != BOOK_MODEL)
    return {unquote(name): f"{folder}/{name}/{FILE_NAME}" for name in names}


def digest(model: Model) -> str:
    """What tells this model from any other of its name: the start of its file's checksum."""
    return (_CHECKSUMS.get(model) or hashlib.sha256(_body(model)).hexdigest())[:12]


def save(model: Model, folder: Path) -> Path:
    """Publish atomically. The sound model that it replaces is kept, for a rollback."""
    path, body = model_path(folder, model.name), _body(model)
    content = msgspec.json.encode(_Header(FORMAT, VERSION, hashlib.sha256(body).hexdigest())) + b"\n" + body
    with suppress(ClipsizeError):
        if digest(load(path)) != digest(model):
            with replacing(path.with_name(PREVIOUS_NAME)) as draft:
                shutil.copyfile(path, draft)
    with replacing(path) as draft:
        draft.write_bytes(content)
    return path


def load(path: Path) -> Model:
    """Read and verify a file. The model takes the name of its folder."""
    try:
        first_line, _, body = path.read_bytes().partition(b"\n")
        header = msgspec.json.decode(first_line, type=_Header)
        if header.format != FORMAT:
            raise ValueError("it is not a clipsize model")
        if header.version != VERSION:
            raise ValueError(f"it has format version {header.version}, not {VERSION}; upgrade clipsize")
        if hashlib.sha256(body).hexdigest() != header.sha256:
            raise ValueError("it is damaged (its checksum differs); publish it again")
        model = replace(_DECODER.decode(body), name=unquote(path.parent.name))
        _CHECKSUMS[model] = header.sha256
        return model
    except msgspec.DecodeError as error:
        raise ClipsizeError(f"cannot load {path}: it is damaged, or not a clipsize model ({error})") from None
    except (OSError, ValueError) as error:
        raise ClipsizeError(f"cannot load {path}: {error}") from None


def _body(model: Model) -> bytes:
    """Without the name, which is the folder's. Reading it back once proves that it will load."""
    return _encode(_DECODER.decode(_encode(replace(model, name=""))))


def _encode(model: Model) -> bytes:
    def plain(value: Any) -> object:
        if isinstance(value, np.ndarray):
            return {"shape": value.shape, "float64": value.astype("<f8").tobytes()}
        return value.item() if isinstance(value, np.generic) else str(value)

    return msgspec.json.encode(model, enc_hook=plain)


def _array(_: type, stored: dict[str, Any]) -> object:
    return np.frombuffer(b64decode(stored["float64"]), "<f8").reshape(stored["shape"])


_DECODER = msgspec.json.Decoder(Model, dec_hook=_array)
