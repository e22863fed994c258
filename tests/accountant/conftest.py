import pytest

from accountant import Accountant, Budget
from tests.support.ledgers import KINDS, new_location


@pytest.fixture(params=KINDS)
def location(request, tmp_path):
    return new_location(request, request.param, tmp_path)


@pytest.fixture
def accountant(location):
    """A cap of ε = 8, and alice with ten queries in ε = 1."""
    with Accountant.create(location, Budget(8, "1e-5"), {"people": "person"}) as accountant:
        accountant.admin.add_analyst("alice", Budget(1, "1e-6", queries=10), credential="secret verifier")
        yield accountant
