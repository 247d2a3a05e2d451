from pathlib import Path
from typing import Annotated, Any

import typer

from clipsize.commands.output import JsonFlag, print_json

SHOWN = 10


def replay(
    log: Annotated[Path, typer.Argument(help="The folder of `serve --log`, or one of its files.")],
    as_json: JsonFlag = False,
) -> None:
    """Decide every logged request again, and compare. Exits 1 if any answer differs."""
    import msgspec

    from clipsize.decision_log import DecisionLog
    from clipsize.decision_log.replay import Replayer, agree

    decisions, same, different = DecisionLog(log), 0, 0
    examples: list[dict[str, Any]] = []
    for logged, answer in Replayer(decisions):
        if agree(logged.answer, answer):
            same += 1
            continue
        different += 1
        if len(examples) < SHOWN:
            examples.append({"id": logged.id, "logged": logged.answer, "replayed": answer})
    if as_json:
        counts = {"decisions": same + different, "same": same, "different": different, "torn": decisions.torn}
        print_json({**counts, "examples": examples})
    else:
        for example in examples:
            print(msgspec.json.encode(example).decode())
        print(
            f"Replayed {same + different:,} decisions: {same:,} gave the same answer, {different:,} another."
        )
        if decisions.torn:
            print(f"Lines skipped as torn: {decisions.torn:,}.")
    if different:
        raise typer.Exit(1)
