import pytest

from tests.engines import sources
from tests.support.spark import spark  # noqa: F401

SPARK = pytest.param("spark", marks=pytest.mark.integration)


def _engine(request):
    if request.param == "duckdb":
        return sources.DuckDB()
    kind = sources.PostgreSQL if request.param == "postgres" else sources.Spark
    return kind(request.getfixturevalue(request.param))


@pytest.fixture(scope="module", params=["duckdb", "postgres", SPARK])
def engine(request):
    return _engine(request)


@pytest.fixture(scope="module", params=["postgres", SPARK])
def live_engine(request):
    return _engine(request)
