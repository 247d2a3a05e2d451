"""Run the named benchmarks, or all: every module here that defines `figures()`."""

import sys
from importlib import import_module
from pathlib import Path


def main() -> int:
    modules = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    names = sys.argv[1:] or [path.stem for path in modules if "\ndef figures(" in path.read_text("utf-8")]
    missed = 0
    for name in names:
        print(f"\n### {name}\n\n| Figure | Measured | Target | Detail |\n|---|---|---|---|", flush=True)
        for figure in import_module(f"benchmarks.{name}").figures():
            print(figure.row(), flush=True)
            missed += figure.missed
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
