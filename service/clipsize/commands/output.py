"""What every command prints: results on stdout, everything else on stderr."""

import sys
from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON, alone on stdout.")]


def print_json(result: object) -> None:
    """Dataclasses, paths and NumPy values are welcome; NaN becomes null."""
    import msgspec

    def plain(value: object) -> object:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    print(msgspec.json.format(msgspec.json.encode(result, enc_hook=plain)).decode())


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
