import pytest

from tests.web.support import WebProcess, write_example


@pytest.fixture(scope="package")
def web(tmp_path_factory):
    config = write_example(tmp_path_factory.mktemp("web"))
    with WebProcess(config, "--log-format", "json", "--http-name", "dp.example") as server:
        yield server
        assert "internal error" not in server.log()


@pytest.fixture
def name(web):
    return web.analyst()
