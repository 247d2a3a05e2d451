"""Run the named benchmarks, or all: every module here that defines `figures()`."""

import os
import sys
from importlib import import_module
from pathlib import Path


def main() -> int:
    modules = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    names = sys.argv[1:] or [path.stem for path in modules if "\ndef figures(" in path.read_text("utf-8")]
    # Some peers print from C. Send that to stderr, and keep stdout for the tables.
    tables, missed = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8"), 0
    os.dup2(2, 1)
    for name in names:
        print(f"\n### {name}\n\n| Figure | Measured | Target | Detail |\n|---|---|---|---|", file=tables)
        for figure in import_module(f"benchmarks.{name}").figures():
            print(figure.row(), file=tables)
            missed += figure.missed
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
