"""The README and the tutorials work as written, and the reference leaves out no public name."""

import re
from importlib import import_module

import pytest

from tests import pages


def without_figures(text):
    """Its lines. The last digits of a figure differ between processors; a class's name must not."""
    masked = re.sub(r"(?<!\w)\d+(\.\d+)?", "#", text)
    return [
        " ".join(line.split()) for line in masked.splitlines() if line.strip() not in ("", "...")
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/tutorials/speed-up.md",
        "docs/tutorials/diagnose.md",
        "docs/tutorials/monitor.md",
        pytest.param("docs/tutorials/train.md", marks=pytest.mark.exhaustive),
    ],
)
def test_page_prints_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    compared = 0
    for step in pages.run(page):
        printed = iter(without_figures(step.printed))
        for line in without_figures(step.shown):
            assert line in printed, f"{step.code}\nprinted:\n{step.printed}"
            compared += 1
    assert compared


@pytest.mark.parametrize("module", ["", ".nn", ".diagnosis", ".models", ".adapters"])
def test_every_public_name_is_described_and_listed(module):
    reference = "".join(path.read_text() for path in pages.ROOT.glob("docs/reference/*.md"))
    listed = {name.rpartition(".")[2] for name in re.findall(r"auto\w+:: (\S+)", reference)}
    package = import_module(f"railkern{module}")
    assert set(package.__all__) - {"nn"} <= listed
    assert all(getattr(package, name).__doc__ for name in package.__all__)
