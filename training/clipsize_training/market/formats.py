"""Every format that we read. The first to recognise a file reads it."""

from clipsize_training.market.binance import BINANCE
from clipsize_training.market.contract import Format
from clipsize_training.market.databento import DATABENTO
from clipsize_training.market.lean import LEAN
from clipsize_training.market.lobster import LOBSTER
from clipsize_training.market.plain import PLAIN
from clipsize_training.market.tardis import TARDIS

# Those known by name or first bytes come before those that look for a table's header.
FORMATS: tuple[Format, ...] = (LOBSTER, LEAN, BINANCE, DATABENTO, TARDIS, PLAIN)
