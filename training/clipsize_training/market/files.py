"""Which reader reads which of the user's files."""

import filecmp
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from clipsize.errors import ClipsizeError
from clipsize_training.market.contract import Format
from clipsize_training.market.formats import FORMATS
from clipsize_training.market.plain import PLAIN

MODEL_SUFFIXES = (".clipsize", ".onnx")


@dataclass(frozen=True)
class Source:
    """Files that are read together."""

    format: Format
    paths: tuple[Path, ...]


def list_files(arguments: Sequence[Path]) -> list[Path]:
    """The files named and those in the folders named, sorted, without repeats or copies of the same name."""
    by_name: dict[str, list[Path]] = defaultdict(list)
    for path in sorted({path.absolute() for argument in arguments for path in _expand(argument)}):
        namesakes = by_name[path.name]
        if not any(filecmp.cmp(path, other, shallow=False) for other in namesakes):
            namesakes.append(path)
    if not by_name:
        raise ClipsizeError(f"{arguments[0]} holds no data files.")
    return sorted(path for namesakes in by_name.values() for path in namesakes)


def find_sources(paths: Sequence[Path], format_name: str | None, order_tables: Format) -> list[Source]:
    """Give each file its format, and group the files as that needs. `format_name` is the market data's."""
    formats = {known.name: known for known in FORMATS}
    if format_name is not None and format_name.lower() not in formats:
        raise ClipsizeError(f"--format is {format_name!r}; it must be one of {', '.join(formats)}.")
    by_format: dict[Format, list[Path]] = defaultdict(list)
    # An order table has every column of a plain table of books.
    candidates = (
        [order_tables] if format_name else [*(f for f in FORMATS if f is not PLAIN), order_tables, PLAIN]
    )
    for path in paths:
        found = next((known for known in candidates if known.recognises(path)), None)
        if not (found or format_name):
            raise ClipsizeError(
                f"{path}: neither its name nor its header is that of a known format. A table of books "
                "needs time, symbol, bid_price_1, bid_size_1, ask_price_1 and ask_size_1; one of trades "
                "needs time, symbol, side, price and size; an order table needs the books' columns, size "
                f"and a label. Or name the format with --format: {', '.join(formats)}."
            )
        by_format[found or formats[str(format_name).lower()]].append(path)
    return [Source(known, tuple(group)) for known, files in by_format.items() for group in known.group(files)]


def _expand(argument: Path) -> list[Path]:
    if argument.is_file():
        return [argument]
    if not argument.is_dir():
        raise ClipsizeError(f"{argument}: {'not a regular file' if argument.exists() else 'no such file'}.")
    return [path for path in argument.rglob("*") if path.is_file() and _is_data(path.relative_to(argument))]


def _is_data(path: Path) -> bool:
    """Not hidden, not a marker such as _SUCCESS, and not a model that a decision log keeps."""
    return not any(part.startswith((".", "_")) for part in path.parts) and path.suffix not in MODEL_SUFFIXES
