import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "learning" / "regret.py"


@pytest.mark.integration
def test_the_example_draws_its_plot(tmp_path, capsys):
    main = runpy.run_path(str(EXAMPLE))["main"]
    main.__globals__["RUNS"] = 1
    main(tmp_path / "regret.png")
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")
    assert "follow the leader    regret  2000.0" in capsys.readouterr().out
