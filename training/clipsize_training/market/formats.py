"""Every format that we read. The first to recognise a file reads it."""

from clipsize_training.market.contract import Format
from clipsize_training.market.lobster import LOBSTER

FORMATS: tuple[Format, ...] = (LOBSTER,)
