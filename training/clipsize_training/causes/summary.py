"""A result as the command prints it."""

from typing import Any

from clipsize_training.causes.result import Causes

MOST_LINES = 40
SCORES = {"xcorr": "|correlation|", "granger": "F", "lasso": "F", "neural": "weight", "graph": "F"}


def as_json(causes: Causes) -> dict[str, Any]:
    """A field that is not defined is left out."""
    edges = [{key: value for key, value in vars(edge).items() if value is not None} for edge in causes.edges]
    fields = vars(causes) | {"edges": edges}
    return {key: value for key, value in fields.items() if key != "hidden" or causes.method == "graph"}


def as_lines(causes: Causes) -> list[str]:
    links = [edge for edge in causes.edges if edge.significant]
    promise = "chance of any false link" if causes.method == "graph" else "false discovery rate"
    lines = [
        f"{causes.method}: {len(causes.names):,} series, {causes.rows:,} rows, lags up to {causes.lags}.",
        f"Links found at a {100 * causes.alpha:g}% {promise}: {len(links):,}.",
    ]
    if links:
        rows = [("link", "lag", SCORES[causes.method], "p", "q")]
        rows += [
            (f"{e.cause} -> {e.effect}", str(e.lag), f"{e.score:.4g}", f"{e.p_value:.2g}", f"{e.q_value:.2g}")
            for e in links
        ]
        width = max(len(row[0]) for row in rows[: MOST_LINES + 1])
        lines += [
            "",
            *_first([link.ljust(width) + "".join(f"{x:>14}" for x in rest) for link, *rest in rows]),
        ]
    if causes.hidden:
        heading = "A hidden common cause, or a link faster than one step, would explain:"
        lines += ["", *_first([heading, *(f"  {first} and {second}" for first, second in causes.hidden)])]
    return lines


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - 1 - MOST_LINES
    return lines if more <= 0 else [*lines[:-more], f"and {more:,} more, which --json lists."]
