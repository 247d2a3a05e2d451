"""The other names under which people save the columns of their own tables."""

from collections.abc import Iterator, Mapping

import polars as pl

from clipsize_training.tables import Header, Kind, read_batches

SYNONYMS = {
    "time": ("timestamp", "datetime", "ts", "trade_time", "fill_time", "filled_at", "exec_time"),
    "symbol": ("ticker", "sym", "instrument"),
    "venue": ("exchange",),
    "side": ("aggressor", "aggressor_side", "taker_side"),
    "price": ("px", "trade_price", "fill_price", "exec_price"),
    "size": ("qty", "quantity", "amount", "trade_size", "fill_size", "fill_qty", "filled_size", "filled_qty"),
    "fee": ("fees", "commission", "fee_amount", "fee_paid"),
    "decision_id": ("decision",),
    "fill_id": ("trade_id", "exec_id"),
}
"""Each stands in only where our name, and the synonyms before it, are absent."""


def has_columns(header: Header, *names: str) -> bool:
    return header.has(*(_as_saved(header, name) for name in names))


def read_columns(
    header: Header, required: Mapping[str, Kind], optional: Mapping[str, Kind]
) -> Iterator[pl.DataFrame]:
    """Numbered batches of the required columns and the optional ones that are there, under our names."""
    kinds = {**required, **{name: kind for name, kind in optional.items() if has_columns(header, name)}}
    ours = {_as_saved(header, name): name for name in kinds}
    for batch in read_batches(header.path, {saved: kinds[ours[saved]] for saved in ours}, numbered=True):
        yield batch.rename(ours)


def _as_saved(header: Header, name: str) -> str:
    return next(filter(header.has, (name, *SYNONYMS.get(name, ()))), name)
