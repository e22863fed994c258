import itertools

import pytest

from tests.support.server import ServerProcess, add_analyst, copy_clinic

_names = (f"analyst_{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with ServerProcess(copy_clinic(tmp_path_factory.mktemp("wire"))) as running:
        yield running


@pytest.fixture
def user(server):
    """A new analyst, who has spent nothing and can ask 100 queries."""
    name = next(_names)
    add_analyst(server.config, name, epsilon=1)
    return name
