"""Writing a table, whole or in batches, so that it appears complete or not at all."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl
from xopen import xopen

from clipsize.atomic import replacing
from clipsize.errors import ClipsizeError

SUFFIXES = (".parquet", ".csv", ".csv.gz", ".csv.zst")
ROW_GROUP_ROWS = 1 << 16
_FORMULA = r"^(\s*[=+@-]|[\t\r])"


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a path that is not a table's or that is one of the inputs."""
    if not path.name.lower().endswith(SUFFIXES):
        raise ClipsizeError(f"{path}: the name of a table must end in one of {', '.join(SUFFIXES)}.")
    if path.is_dir():
        raise ClipsizeError(f"{path} is a folder. Name a file.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise ClipsizeError(f"{path} is also an input. Name another output file.")


def write_table(table: pl.DataFrame | Iterable[pl.DataFrame], path: Path) -> None:
    """Write CSV or Parquet, by the suffix. Batches share one schema, and there is at least one."""
    check_output(path)
    batches = iter([table] if isinstance(table, pl.DataFrame) else table)
    try:
        with replacing(path) as draft:
            first = next(batches, None)
            if first is None:
                raise ClipsizeError(f"There are no rows to write to {path}.")
            write = _write_parquet if path.suffix.lower() == ".parquet" else _write_csv
            write(first, batches, draft)
    except OSError as error:
        raise ClipsizeError(f"{path} cannot be written: {error.strerror or error}.") from error


def _write_parquet(first: pl.DataFrame, rest: Iterator[pl.DataFrame], draft: Path) -> None:
    second = next(rest, None)
    if second is None:
        first.write_parquet(draft, row_group_size=ROW_GROUP_ROWS)
        return
    # Polars cannot append to a Parquet file, so the batches wait on disk beside the draft.
    parts = []
    for number, batch in enumerate(chain([first, second], rest)):
        parts.append(draft.with_name(f"{number}.part"))
        batch.write_parquet(parts[-1], compression="lz4", statistics=False, row_group_size=ROW_GROUP_ROWS)
    pl.scan_parquet(parts, glob=False).sink_parquet(draft, row_group_size=ROW_GROUP_ROWS)


def _write_csv(first: pl.DataFrame, rest: Iterator[pl.DataFrame], draft: Path) -> None:
    if nested := [name for name, dtype in first.schema.items() if dtype.is_nested()]:
        raise ClipsizeError(f"CSV cannot hold the column {nested[0]!r}. Write a .parquet file.")
    # An apostrophe keeps a spreadsheet from running text as a formula; our reader takes it off again.
    guarded = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String).str.replace(_FORMULA, "'$1")
    names = {name: re.sub(_FORMULA, r"'\1", name) for name in first.columns}
    packing = {".gz": "gz", ".zst": "zst"}.get(draft.suffix.lower())
    with xopen(draft, "wb", threads=0, format=packing) as file:
        for number, batch in enumerate(chain([first], rest)):
            text = batch.with_columns(guarded).rename(names).write_csv(include_header=number == 0)
            file.write(text.encode())
