import psycopg
import pytest

from gateway.catalog import Catalog
from gateway.workbench import Workbench
from tests.catalog.twins import Twins, create_twin


@pytest.fixture(scope="session")
def catalog():
    with Workbench({}) as workbench:
        yield Catalog(workbench)


@pytest.fixture(scope="session")
def twins(catalog, postgres):
    with psycopg.connect(create_twin(postgres), autocommit=True) as connection:
        if connection.info.server_version // 10000 != 15:
            pytest.skip("the catalog is compared with that of PostgreSQL 15")
        yield Twins(catalog, connection)
