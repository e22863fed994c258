"""A ledger of each format opens whole: its spending, passwords and stored answers are all still there."""

import json
import shutil
from fractions import Fraction
from pathlib import Path

import pytest
from scramp import ScramMechanism

from accountant import Accountant
from accountant.ledger.base import MIGRATIONS
from accountant.verify import verify
from gateway.users import verifier_for
from tests.support.gateway import Analyst, serving
from tests.support.ledgers import run_sql

HERE = Path(__file__).parent


def flat(value):
    return [item for part in value for item in flat(part)] if isinstance(value, list | tuple) else [value]


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1))
def folder(request, tmp_path):
    shutil.copytree(HERE / f"format{max(request.param, 2)}", tmp_path, dirs_exist_ok=True)
    if request.param == 1:  # it differs from format 2 only in having no table of logins
        run_sql(str(tmp_path / "ledger.sqlite"), "DROP TABLE ledger_logins")
        run_sql(str(tmp_path / "ledger.sqlite"), "UPDATE ledger_meta SET value = '1' WHERE name = 'format'")
    return tmp_path


def test_it_opens_verifies_and_replays_every_answer_for_nothing(folder):
    recorded = json.loads((folder / "recorded.json").read_text())
    with serving(folder / "gateway.toml") as gateway:
        for answer in recorded["answers"]:
            rows = Analyst(gateway.service, answer["analyst"]).rows(answer["sql"], **answer["settings"])
            expected = [pytest.approx(v, rel=1e-9) if type(v) is float else v for v in flat(answer["rows"])]
            assert flat(rows) == expected, answer["sql"]

    with Accountant.open(folder / "ledger.sqlite") as accountant:
        assert verify(accountant.book, known_head=recorded["head"]).problem is None
        assert accountant.logins("token") == []
        for name, spent in recorded["spent"].items():
            assert accountant.standing(name).balance.spent == Fraction(spent)
            stored = verifier_for(accountant, name)
            typed = ScramMechanism().make_auth_info(recorded["password"], stored.iterations, stored.salt)
            assert typed[1] == stored.stored_key
