"""The numeric columns of a user's table, in time order."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from clipsize.arrays import Floats
from clipsize.errors import ClipsizeError
from clipsize_training.tables import find_column, plain_name

TIME_NAMES = ("time", "timestamp", "datetime", "date", "ts")
COUNTER_NAMES = ("t", "step", "index", "row", "period", "day", "year")


def numeric_columns(data: Any, time: str | None) -> tuple[list[str], Floats, list[str]]:
    """The names, a copy of the values as [series, step], and what to tell the user of their choice."""
    if isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "biuf" and time is None:
        values = np.empty(data.shape[::-1])
        for start in range(0, len(data), 1_024):  # transposing in pieces stays in the cache
            values[:, start : start + 1_024] = data[start : start + 1_024].T
        return _array_names(data), values, []
    frame, warnings = _as_frame(data), []
    time = _time_column(frame) if time is None else find_column(frame.columns, time)
    if time is not None:
        frame = _in_time_order(frame, time)
        if repeats := frame.height - frame[time].n_unique():
            _refuse_stacked_series(frame, time)
            warnings.append(f"{repeats:,} rows repeat an earlier {time}. Each row counts as one step.")
        frame = frame.drop(time)
    numeric = frame.select(pl.selectors.numeric() | pl.selectors.boolean())
    if others := [name for name in frame.columns if name not in numeric.columns]:
        warnings.append(f"Left out, as they are not numbers: {', '.join(others)}.")
    values = np.empty((numeric.width, frame.height))
    for row, column in zip(values, numeric, strict=True):
        row[:] = column.cast(pl.Float64).to_numpy()
    return numeric.columns, values, warnings


def chosen_columns(frame: pl.DataFrame, names: list[str], time: str | None) -> pl.DataFrame:
    """The named columns, with the one that orders the rows."""
    wanted = [*names, *filter(None, [time or _time_column(frame)])]
    return frame.select(list(dict.fromkeys(find_column(frame.columns, name) for name in wanted)))


def _as_frame(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    try:
        if hasattr(data, "iloc"):
            data = data.reset_index() if data.index.dtype.kind == "M" else data
            return pl.DataFrame([pl.Series(str(name), _from_pandas(values)) for name, values in data.items()])
        if isinstance(data, Mapping):
            return pl.DataFrame({str(name): values for name, values in data.items()}, strict=False)
        values = np.asarray(data, dtype=np.float64)
        return pl.DataFrame(values, schema=_array_names(values), orient="row")
    except (TypeError, ValueError, IndexError, pl.exceptions.PolarsError) as error:
        raise ClipsizeError(
            f"The data must be a table with a row for each step and a named column for each series: {error}"
        ) from None


def _array_names(values: Floats) -> list[str]:
    return [f"x{column}" for column in range(values.shape[1])]


def _from_pandas(column: Any) -> Any:
    if column.dtype.kind == "M":
        return column.to_numpy("datetime64[ns]")
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    return column.astype(str).to_numpy(str)


def _time_column(frame: pl.DataFrame) -> str | None:
    """A column named as a time, else one of dates, else one named as a counter that counts."""
    named = [name for wanted in TIME_NAMES for name in frame.columns if plain_name(name) == wanted]
    dated = frame.select(pl.selectors.date() | pl.selectors.datetime()).columns
    counters = [
        column.name
        for column in frame.select(pl.selectors.numeric())
        if plain_name(column.name) in COUNTER_NAMES and (column % 1 == 0).all() and column.is_unique().all()
    ]
    return next(iter([name for name in named if name in dated] + dated + named + counters), None)


def _in_time_order(frame: pl.DataFrame, time: str) -> pl.DataFrame:
    times = frame[time]
    if times.dtype == pl.String:
        try:
            times = times.str.to_time() if times.str.contains(r"^\d\d?:").all() else times.str.to_datetime()
        except pl.exceptions.PolarsError:
            raise ClipsizeError(f"The column {time} must hold times: ISO 8601 text or numbers.") from None
    if absent := (times.fill_nan(None) if times.dtype.is_float() else times).null_count():
        raise ClipsizeError(f"{absent:,} rows have no {time}, so they cannot be put in order. Remove them.")
    return frame.with_columns(times).sort(time, maintain_order=True)


def _refuse_stacked_series(frame: pl.DataFrame, time: str) -> None:
    """Lags would run across instruments in a table that has a row for each of them at each time."""
    times = frame[time].n_unique()
    for label in frame.columns:
        if 1 < frame[label].n_unique() < times < 0.6 * frame.height == 0.6 * frame.n_unique([time, label]):
            raise ClipsizeError(
                f"The table has a row for each {time} and {label}. "
                f"Give each {label} columns of its own, or keep the rows of one."
            )
