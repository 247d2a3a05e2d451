"""Every `sh` and `python` block of a page runs as it stands, in order, in an empty folder."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from loadtest.process import free_port

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
QUICK = {"api.md", "allocation.md"}


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def as_script(page):
    """One Python program, so that a block can use the names of those before it."""
    lines = ["import subprocess"]
    for language, code in blocks(page):
        lines.append(
            code if language == "python" else f"subprocess.run(['bash', '-ec', {code!r}], check=True)"
        )
    return re.sub(r"(?<=:)8000|(?<=--port )8000", str(free_port()), "\n".join(lines))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=() if page.name in QUICK else pytest.mark.slow)
        for page in PAGES
        if blocks(page)
    ],
)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text(as_script(page), "utf-8")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (tmp_path / "output").open("w") as output:
        options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "stdout": output, "stderr": output}
        process = subprocess.Popen([sys.executable, "page.py"], start_new_session=True, **options)
        try:
            assert process.wait(600) == 0, (tmp_path / "output").read_text()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)$", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (
                anchor
            )
