from pathlib import Path
from typing import Annotated

import typer

from clipsize.commands.output import JsonFlag, print_json, say
from clipsize.errors import ClipsizeError


def rollback(
    name: Annotated[str, typer.Argument(help="The model's name, which is usually its symbol.")],
    models: Annotated[Path, typer.Option(help="The folder of trained models.", envvar="CLIPSIZE_MODELS")],
    as_json: JsonFlag = False,
) -> None:
    """Swap a model with the one that it replaced. A running server follows by itself."""
    from clipsize import model_file

    path = model_file.model_path(models, name)
    previous = path.with_name(model_file.PREVIOUS_NAME)
    if not previous.exists():
        raise ClipsizeError(f"there is no earlier model {name!r} to go back to: {previous} does not exist")
    model = model_file.load(previous)
    model_file.save(model, models)
    label = f"{name}@{model_file.digest(model)}"
    if as_json:
        print_json({"model": label, "path": path})
    else:
        print(f"{name} is now {label}.")
    if (export := path.with_name("model.onnx")).exists():
        say(f"{export} is still the export of the latest training. The server does not read it.")
