import json

import pytest

from accountant import Accountant
from tests.cli.conftest import gateway  # noqa: F401

POLICY = """
[budget]
epsilon = 8.0
delta = 1e-5

[analyst]
epsilon = 1.0
delta = 1e-6
queries = 10

[tables.people]
file = "never-opened.csv"
unit = "person_id"

[tables.clinics]
file = "never-opened.csv"
public = true
"""


class Owner:
    """Runs commands in a folder that has a policy, but no data: none of these commands may need it."""

    def __init__(self, run, folder):
        self.run = run
        self.policy = folder / "gateway.toml"
        self.ledger = folder / "ledger.db"
        self.policy.write_text(POLICY)

    def ok(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.status == 0, done.err
        return done

    def json(self, *arguments):
        return json.loads(self.ok(*arguments, "--format", "json").out)

    def fails(self, status, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.status == status, done.out + done.err
        assert "Traceback" not in done.err and "bug in the gateway" not in done.err
        return done.err

    def edit(self, old, new):
        text = self.policy.read_text()
        assert old in text
        self.policy.write_text(text.replace(old, new))

    def accountant(self):
        return Accountant.open(self.ledger)


@pytest.fixture
def newcomer(gateway, tmp_path):  # noqa: F811
    """An owner who has no ledger yet."""
    return Owner(gateway, tmp_path)


@pytest.fixture
def owner(newcomer):
    newcomer.ok("user", "add", "alice")
    return newcomer
