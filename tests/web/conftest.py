import os
from pathlib import Path
from urllib.parse import urlsplit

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


@pytest.fixture
def page(browser, web, request):
    """Any script error, or any request that leaves this machine's address, fails the test."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Failed to load" in said.text or faults.append(said.text))
        page.on("request", lambda sent: urlsplit(sent.url).hostname == web.host or faults.append(sent.url))
        page.goto(web.address)
        yield page
        if folder := os.environ.get("CONSOLE_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{request.node.name}.png", full_page=True)
        assert not faults
