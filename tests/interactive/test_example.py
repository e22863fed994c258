import re
import subprocess
import sys

import pytest

from tests.support.gateway import EXAMPLES


@pytest.mark.integration
def test_the_overfitting_example_runs_its_three_experiments(tmp_path):
    command = [sys.executable, EXAMPLES / "overfitting" / "run.py", "--rows", "1000", "--queries", "16"]
    printed = subprocess.run(
        [*command, "--into", tmp_path], capture_output=True, text=True, check=True
    ).stdout
    reported, true = map(float, re.search(r"exact answers +(\S+) +(\S+)", printed).groups())
    assert reported > 0.52 and abs(true - 0.5) < 0.04
    assert list(map(float, re.findall(r"k\^(\S+),", printed))) == pytest.approx([1.1, 0.55], abs=0.1)
    lemma = [list(map(float, line.split())) for line in re.findall(r"(?m)^ *0\.\d+ .*$", printed)]
    assert len(lemma) == 5 and all(abs(seen - due) < 0.05 and seen > least for _, seen, due, least in lemma)
    assert {path.name for path in tmp_path.iterdir()} == {"overfitting.png", "rows-needed.png"}
