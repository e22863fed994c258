import duckdb
import pytest

from tests.support.gateway import EXAMPLES, copied, serving


@pytest.fixture(scope="module")
def census(tmp_path_factory):
    with serving(copied(EXAMPLES / "census", tmp_path_factory.mktemp("census"))) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def health(tmp_path_factory):
    with serving(copied(EXAMPLES / "health", tmp_path_factory.mktemp("health"))) as gateway:
        yield gateway


@pytest.fixture(scope="session")
def plain():
    with duckdb.connect() as engine:
        engine.execute(f"CREATE TABLE census AS FROM '{EXAMPLES}/census/adult_census.csv.gz'")
        engine.execute(f"CREATE TABLE health AS FROM '{EXAMPLES}/health/randhie_panel.csv.gz'")
        yield engine
