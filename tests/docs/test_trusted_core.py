"""docs/security.md lists the trusted code, and says truly how long it is."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "security.md").read_text(encoding="utf-8")
PARTS = re.findall(r"(?ms)^### (.*?): about ([\d,]+) lines\n(.*?)(?=^##)", PAGE)
TOUCHES_EXACT_DATA = re.compile(
    r"reading\.run\(|adapter\.(run|export)\(|\.perturb\(|sampler\.\w+\(|\.settle\("
)


def files_of(table):
    """Those in its first column. A name without a folder lies beside the one before it."""
    found, folder = set(), ROOT
    for name in re.findall("`(.*?)`", " ".join(re.findall(r"(?m)^\| (.*?) \|", table))):
        path = ROOT / name if "/" in name else folder / name
        folder = path.parent
        assert path.exists(), name
        found |= set(path.rglob("*.py")) if path.is_dir() else {path}
    return found


def test_all_that_touches_exact_data_is_listed():
    listed = set().union(*(files_of(table) for _, _, table in PARTS))
    modules = {path: path.read_text(encoding="utf-8") for path in (ROOT / "gateway").rglob("*.py")}
    trusted = {
        path
        for path, text in modules.items()
        if TOUCHES_EXACT_DATA.search(text) or (path.parent.name == "core" and path.stem != "__init__")
    }
    assert trusted - listed == {ROOT / "gateway/inspection/fit.py"}  # `gateway check`, for the owner alone


@pytest.mark.parametrize(("stated", "table"), [part[1:] for part in PARTS], ids=[part[0] for part in PARTS])
def test_each_part_is_as_long_as_it_says(stated, table):
    lines = sum(path.read_text(encoding="utf-8").count("\n") for path in files_of(table))
    assert int(stated.replace(",", "")) == pytest.approx(lines, rel=0.1)
