"""Times as people write them. A time with no zone is UTC."""

import polars as pl

TIME = pl.Datetime("ns", "UTC")
# Counts since 1970 in different units cannot be confused between these years: 1980 and 2200.
_EPOCH_SECONDS = (315_532_800, 7_258_118_400)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = (
    r"(?:(?:t|,? +|[_-])(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?"
    r" *(?<half>[ap]m)?)? *(?:z|utc|gmt)?(?:(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?$"
)
_NAME = r"(?<month>[a-z]{3})[a-z]*\.?"
_DATES = (
    r"(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)",
    r"(?<year>\d{4})(?<month>\d\d)(?<day>\d\d)",
    r"(?<day>\d\d?)\.(?<month>\d\d?)\.(?<year>\d{4})",
    rf"(?<day>\d\d?)\.?[ -]?{_NAME}[ -]?(?<year>\d{{4}})",
    rf"{_NAME} (?<day>\d\d?),? (?<year>\d{{4}})",
)
_DAY_FIRST = r"(?<day>\d\d?)[-/](?<month>\d\d?)[-/](?<year>\d{4})"
_MONTH_FIRST = r"(?<month>\d\d?)[-/](?<day>\d\d?)[-/](?<year>\d{4})"
EITHER_ORDER = r"^\d\d?[-/]\d\d?[-/]\d{4}"


class TimeReader:
    """Reads one column, batch after batch, and remembers whether its day or its month comes first."""

    def __init__(self) -> None:
        self._orders = [_DAY_FIRST, _MONTH_FIRST]

    def __call__(self, cells: pl.Series) -> pl.Series:
        """The times, with null for what is no time or could be two."""
        if cells.dtype.is_integer():
            return _from_epoch(cells.cast(pl.Int64, strict=False))
        if cells.dtype in (pl.Datetime, pl.Date):
            nanoseconds = cells.cast(TIME, strict=False)
            return nanoseconds.set(~cells.dt.year().is_between(1700, 2200).fill_null(True), None)
        cells = cells.cast(pl.String)
        times = pl.Series(cells.name, dtype=TIME).extend_constant(None, len(cells))
        for read in (_from_iso, _from_epoch_text, self._from_spelling):
            unread = times.is_null() & cells.is_not_null()
            if unread.all():
                times = read(cells)
            elif unread.any():
                times = times.scatter(unread.arg_true(), read(cells.filter(unread)))
        return times.alias(cells.name)

    def _from_spelling(self, cells: pl.Series) -> pl.Series:
        cells = cells.str.to_lowercase().str.replace_all(r"\s", " ")
        readings = [_from_pattern(cells, date) for date in _DATES if cells.str.contains(f"^{date}").any()]
        if cells.str.contains(EITHER_ORDER).any():
            by_order = {order: _from_pattern(cells, order) for order in self._orders}
            fewest = min(times.null_count() for times in by_order.values())
            self._orders = [order for order, times in by_order.items() if times.null_count() == fewest]
            one, other = by_order[self._orders[0]], by_order[self._orders[-1]]
            readings.append(one.set(one.ne_missing(other), None))
        return pl.select(pl.coalesce(*readings, pl.repeat(None, len(cells), dtype=TIME))).to_series()


def _from_iso(cells: pl.Series) -> pl.Series:
    first = cells.drop_nulls().first()
    if not isinstance(first, str) or first[4:5] != "-" or len(first) < 19 or first[10] not in "T ":
        return cells.clear(len(cells)).cast(TIME)
    zone = "Z" if first.endswith("Z") else "%#z" if "+" in first[19:] or "-" in first[19:] else ""
    spelling = f"%Y-%m-%d{first[10]}%H:%M:%S%.f{zone}"
    times = cells.str.to_datetime(spelling, time_unit="ns", strict=False, cache=False)
    in_range = cells.is_between(pl.lit("1700"), pl.lit("2200")).fill_null(True)  # or nanoseconds overflow
    return times.dt.replace_time_zone("UTC").set(~in_range, None)


def _from_epoch(counts: pl.Series, fraction: pl.Expr | float = 0.0) -> pl.Series:
    count, (low, high) = pl.lit(counts), _EPOCH_SECONDS
    readings = [
        pl.when(count.is_between(low * per_second, high * per_second)).then(
            count * (10**9 // per_second) + (fraction * pl.lit(10**9 // per_second)).round().cast(pl.Int64)
        )
        for per_second in (1, 10**3, 10**6, 10**9)
    ]
    return pl.select(pl.coalesce(readings).cast(TIME).alias(counts.name)).to_series()


def _from_epoch_text(cells: pl.Series) -> pl.Series:
    counts = cells.cast(pl.Int64, strict=False)
    if counts.null_count() == cells.null_count():
        return _from_epoch(counts)
    # Whole part and fraction apart, since one float cannot hold nanoseconds since 1970.
    parts = cells.str.extract_groups(r"^(\d+)(?:[.,](\d*))?$").struct.unnest()
    fraction = ("0." + parts["2"].fill_null("") + "0").cast(pl.Float64, strict=False)
    return _from_epoch(parts["1"].cast(pl.Int64, strict=False), pl.lit(fraction))


def _from_pattern(cells: pl.Series, date: str) -> pl.Series:
    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    month = pl.col("month").replace({name: str(number) for number, name in enumerate(_MONTHS, 1)})
    day = pl.concat_str("year", month, "day", separator="-").str.to_date("%Y-%m-%d", strict=False)
    on_dial = part("hour") % 12 + 12 * (pl.col("half") == "pm")
    hour = pl.when(pl.col("half").is_null()).then(part("hour")).otherwise(on_dial)
    zone = (60 * part("zone_hour") + part("zone_minute")) * pl.when(sign="-").then(-1).otherwise(1)
    seconds = 60 * (60 * (24 * day.cast(pl.Int64) + hour) + part("minute") - zone) + part("second")
    fraction = pl.col("fraction").str.pad_end(9, "0").str.head(9).cast(pl.Int64, strict=False).fill_null(0)
    is_real = (part("hour") < 24) & (part("minute") < 60) & (part("second") <= 60)
    time = pl.when(is_real, part("year").is_between(1700, 2200)).then(seconds * 10**9 + fraction)
    return cells.str.extract_groups(f"^{date}{_CLOCK}").struct.unnest().select(time.cast(TIME)).to_series()
