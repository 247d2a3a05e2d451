"""Parting the rows of a file that holds several symbols."""

from collections.abc import Iterator
from typing import Any

import polars as pl


def parted(batch: pl.DataFrame, *keys: str) -> Iterator[tuple[tuple[Any, ...], pl.DataFrame]]:
    """Each distinct value of the key columns with its rows, in their order."""
    if batch.is_empty():
        return
    first = batch.select(keys).row(0)
    if all(batch[key].eq_missing(value).all() for key, value in zip(keys, first, strict=True)):
        yield first, batch
    else:
        yield from batch.partition_by(keys, as_dict=True).items()
