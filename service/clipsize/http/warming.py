"""Having the kernel compiled, or read from Numba's cache, before a request needs it."""

from contextlib import suppress

from clipsize.errors import ClipsizeError
from clipsize.http.routes import ROUTES
from clipsize.kernel import packed
from clipsize.request import EXAMPLE
from clipsize.sizer import Sizer, parse_size


def compile_decision() -> None:
    Sizer().size(EXAMPLE)


def compile_later_routes() -> None:
    sizer = Sizer()
    for route in ROUTES:
        if route.compiled_later:
            getattr(sizer, route.method)(route.example)


def compile_all() -> None:
    compile_decision()
    compile_later_routes()


def can_cache() -> bool:
    return packed.decision.stats.cache_path is not None  # type: ignore[attr-defined]


def warm(sizer: Sizer, name: str) -> None:
    """One decision with a model's own drift, which for a network needs more of the kernel."""
    signals = dict.fromkeys(sizer.models[name].model.signals, 0.0)
    with suppress(ClipsizeError):  # the instrument file may have its own view of the example
        sizer.answer(parse_size({**EXAMPLE, "model": name, "forecast_bps": None, "signals": signals}))
