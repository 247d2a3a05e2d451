"""From a table and a question about it to what an estimator needs, with every dropped row counted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from clipsize.arrays import Floats
from clipsize.errors import ClipsizeError
from clipsize_training.effects.order_table import (
    BOOK_COLUMN,
    NOT_FEATURES,
    book_features,
    is_order_table,
)
from clipsize_training.tables import ROW, Kind, find_column, plain_name, read_table, refuse_rows

TIME_NAMES = ("time", "timestamp", "datetime", "date")


@dataclass(frozen=True)
class Question:
    """Columns as the user spelt them. With `features` None, they are all the other numeric ones."""

    treatment: str
    outcome: str
    features: Sequence[str] | None = None
    categorical: Sequence[str] = ()
    weights: str | None = None
    time: str | None = None
    threshold: float | None = None
    treated: str | None = None
    drop_missing: bool = False


@dataclass
class Study:
    """`table` is as it was read. `rows` are those that take part, in time order if there is a `time`."""

    path: Path
    table: pl.DataFrame
    rows: pl.DataFrame
    treatment: str
    outcome: str
    weights: str | None
    time: str | None
    features: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    dropped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def feature_table(self) -> pl.DataFrame | Floats:
        return self.rows[self.features] if self.features else np.empty((self.rows.height, 0))

    def drop(self, unwanted: pl.Expr, reason: str) -> None:
        kept = self.rows.filter(~unwanted.fill_null(False))
        if kept.is_empty():
            raise ClipsizeError(
                f"{self.path} has no row that teaches {self.outcome} ({reason}: {self.rows.height:,} rows)."
            )
        if count := self.rows.height - kept.height:
            self.rows, self.dropped[reason] = kept, count

    def with_results(self, results: dict[str, Floats]) -> pl.DataFrame:
        """The whole table and these columns, empty for rows that took no part. A namesake is renamed."""
        table = self.table
        for name in set(results) & set(table.columns):
            spare = f"input_{name}"
            while spare in table.columns:
                spare = f"input_{spare}"
            table = table.rename({name: spare})
        added = pl.DataFrame({ROW: self.rows[ROW], **results}).fill_nan(None)
        return table.join(added, on=ROW, how="left", maintain_order="left").drop(ROW)


def read_study(path: Path, question: Question) -> Study:
    study = _read(path, question)
    numeric = [name for name, kind in study.rows.schema.items() if kind.is_numeric() and name != ROW]
    defaults = _prepare_orders(study, numeric, question) if is_order_table(study.rows.columns) else numeric
    _choose_features(study, defaults, question)
    _check_cells(study, question.drop_missing)
    if study.time is not None:
        study.rows = study.rows.sort(study.time, maintain_order=True)
    _make_treatment(study, question)
    return study


def _read(path: Path, question: Question) -> Study:
    kinds: dict[str, Kind] = {name: "number" for name in (question.outcome, question.weights) if name}
    if question.treated is not None:
        kinds[question.treatment] = "text"
    table = read_table(path, kinds, numbered=True)
    names = [name for name in table.columns if name != ROW]
    if is_order_table(plain := [plain_name(name) for name in names]) and len(set(plain)) == len(plain):
        rows, names = table.rename(dict(zip(names, plain, strict=True))), plain
    else:
        rows = table
    treatment, outcome = (
        find_column(names, name, str(path)) for name in (question.treatment, question.outcome)
    )
    if treatment == outcome:
        raise ClipsizeError(f"{treatment} cannot be both the treatment and the outcome.")
    weights, time = (
        name and find_column(names, name, str(path)) for name in (question.weights, question.time)
    )
    if time and rows[time].dtype == pl.String:
        raise ClipsizeError(f"{path}: {time} must hold times or numbers to order the rows by, not text.")
    return Study(path, table, rows, treatment, outcome, weights or None, time or _find_time(rows))


def _find_time(rows: pl.DataFrame) -> str | None:
    """A column of times, by preference one named so; or numbers under such a name that never fall."""
    named = [name for name in rows.columns if plain_name(name) in TIME_NAMES]
    for name in [*named, *rows.columns]:
        column = rows[name]
        rising = (
            name in named and column.dtype.is_numeric() and column.is_sorted() and column[0] != column[-1]
        )
        if (rising or column.dtype == pl.Datetime) and not column.has_nulls():
            return name
    return None


def _prepare_orders(study: Study, numeric: list[str], question: Question) -> list[str]:
    """Keep the rows that teach the outcome, let buys and sells teach one curve, and name the features."""
    if "size" not in numeric:
        raise ClipsizeError(f"{study.path} looks like an order table, but it has no numbers in size.")
    study.drop(pl.col(study.outcome).is_null(), "no_outcome")
    by_size, side = study.treatment == "size", pl.col("size").sign()
    if by_size:
        study.drop(pl.col("size") == 0, "clock_sample")
    if study.treatment == "size_factor":
        study.drop(pl.col("size_factor").is_null(), "no_size_factor")
    raw_book = study.rows.select(BOOK_COLUMN).columns
    defaults = [name for name in numeric if name not in (*NOT_FEATURES, *raw_book)]

    moved = study.outcome == "move_bps"
    sided = study.treatment in ("size", "size_factor") or not moved
    made = [side.alias("side")] if sided else []
    if sided and moved:
        signals = [name for name in defaults if name.startswith("signal_")]
        made += [(side * pl.col(name)).alias(f"sided_{name}") for name in signals]
        study.rows = study.rows.with_columns(pl.col("move_bps") * side)
        study.notes.append("move_bps is taken in each order's own direction.")
    sides = study.rows["size"].sign().fill_null(1).to_numpy() if sided else np.ones(study.rows.height)
    derived = book_features(study.rows, sides).hstack(study.rows.select(made) if made else [])
    study.rows = study.rows.with_columns(derived.drop(study.rows.columns, strict=False))
    if question.features is None:
        study.drop(pl.col("spread_bps").is_null(), "unusable_book")
    if by_size:
        study.rows = study.rows.with_columns(pl.col("size").abs())
        study.notes.append("size is taken without its sign.")
    several = "symbol" in study.rows.columns and study.rows["symbol"].n_unique() > 1
    return [*derived.columns, *defaults, *["symbol"] * several]


def _choose_features(study: Study, defaults: list[str], question: Question) -> None:
    names, source = [name for name in study.rows.columns if name != ROW], str(study.path)
    roles = {study.treatment: "treatment", study.outcome: "outcome"}
    study.categorical = [find_column(names, name, source) for name in question.categorical]
    if question.features is not None:
        chosen = [find_column(names, name, source) for name in question.features]
    else:
        chosen = [
            name for name in defaults if name not in (*roles, study.weights, question.time and study.time)
        ]
        chosen = [name for name in chosen if study.rows[name].null_count() < study.rows.height]
        text = [
            column.name
            for column in study.rows.select(pl.col(pl.String))
            if column.drop_nulls().n_unique() > 1
        ]
        if unused := [name for name in text if name not in (*roles, *chosen, *study.categorical)]:
            study.notes.append(f"Text is not a feature unless named in --categorical: {', '.join(unused)}.")
    study.features = list(dict.fromkeys([*chosen, *study.categorical]))
    if clash := [name for name in study.features if name in roles]:
        raise ClipsizeError(f"{clash[0]} is the {roles[clash[0]]}, so it cannot also be a feature.")


def _check_cells(study: Study, drop_missing: bool) -> None:
    used = [
        name for name in (study.treatment, study.outcome, study.weights, study.time, *study.features) if name
    ]
    if drop_missing:
        study.drop(pl.any_horizontal(study.rows[name].is_null() for name in used), "missing_value")
    for name in used:
        column = study.rows[name]
        if missing := column.null_count():
            cause = (
                f"and it is missing in {missing:,} of {len(column):,} rows. Fill them, or add --drop-missing"
            )
            refuse_rows(study.rows, column.is_null(), study.path, name, cause)
        if column.dtype.is_float():
            refuse_rows(study.rows, column.is_infinite(), study.path, name, "but it must be finite")


def _make_treatment(study: Study, question: Question) -> None:
    column = study.rows[study.treatment]
    if question.treated is not None:
        if not (treated := column == question.treated.strip()).any():
            raise ClipsizeError(f"{column.name} is never {question.treated!r}. It holds {_some(column)}.")
        study.rows = study.rows.with_columns(treated)
    elif not column.dtype.is_numeric():
        raise ClipsizeError(
            f"{column.name} holds {_some(column)}. Say with --treated which value is treated."
        )
    elif question.threshold is not None:
        if (treated := column > question.threshold).n_unique() == 1:
            raise ClipsizeError(
                f"The threshold {question.threshold:g} leaves the treatment with only one value: "
                f"{column.name} runs from {column.min()!r} to {column.max()!r}."
            )
        study.rows = study.rows.with_columns(treated)
    elif len(values := column.unique().sort().to_list()) == 2 and values != [0, 1]:
        study.notes.append(f"Rows whose {column.name} is {values[1]:g} are the treated.")


def _some(column: pl.Series) -> str:
    values = column.unique(maintain_order=True)
    return ", ".join(repr(str(value)[:40]) for value in values[:5]) + ", …" * (len(values) > 5)
