import pytest

from tests.interactive.tables import write_tables
from tests.support.gateway import serving


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    return write_tables(tmp_path_factory.mktemp("interactive"))


@pytest.fixture(scope="session")
def gateway(config):
    with serving(config) as gateway:
        yield gateway
