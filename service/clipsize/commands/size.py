from pathlib import Path
from typing import Annotated

import typer

from clipsize.commands.output import JsonFlag, print_json
from clipsize.errors import ClipsizeError


def size(
    request: Annotated[
        typer.FileText, typer.Argument(encoding="utf-8-sig", help="A JSON file; - for stdin.")
    ],
    models: Annotated[Path | None, typer.Option(help="A folder of trained models.")] = None,
    instruments: Annotated[Path | None, typer.Option(help="An instrument file (TOML).")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Answer one /v1/size request, with no server."""
    from clipsize.sizer import Sizer

    try:
        answer = Sizer(models, instruments=instruments).size(request.read().encode())
    except UnicodeError:
        raise ClipsizeError(f"{request.name} is not UTF-8 text") from None
    except ClipsizeError as error:
        if as_json:
            print_json(error.body())
        raise
    if as_json:
        return print_json(answer)
    if answer.side == "none":
        print(f"No order ({answer.limited_by}), by model {answer.model}.")
    else:
        print(
            f"{answer.side.capitalize()} {answer.size}, limit {answer.limit_price}, by model {answer.model}."
        )
        print(f"Expected profit {answer.expected_profit:.6g} on {answer.notional:,.6g}; {answer.limited_by}.")
    if answer.simulated:
        print("This model was fitted to simulated data. Do not trade on it.")
    return None
