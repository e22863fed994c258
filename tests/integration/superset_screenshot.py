"""Photograph a Superset chart on the census example, for the docs. It needs Playwright and Chromium.

python -m tests.integration.superset_screenshot docs/images/superset.png
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.integration.superset import running_superset
from tests.integration.superset_drive import Api
from tests.support.server import ServerProcess, add_analyst

CENSUS = Path(__file__).parents[2] / "examples" / "census"
CHART = {
    "viz_type": "echarts_timeseries_bar",
    "x_axis": "education",
    "groupby": ["sex"],
    "metrics": ["count"],
    "x_axis_sort": "sum",
    "x_axis_sort_asc": False,
    "xAxisLabelRotation": 45,
    "show_legend": True,
    "row_limit": 1000,
}


def add_chart(api, uri):
    database = api.must("POST", "database/", {"database_name": "gateway", "sqlalchemy_uri": uri})["id"]
    table = {"database": database, "schema": "public", "table_name": "census"}
    dataset = api.must("POST", "dataset/", table)["id"]
    chart = {
        "slice_name": "People by education and sex, through the gateway",
        "viz_type": CHART["viz_type"],
        "datasource_id": dataset,
        "datasource_type": "table",
        "params": json.dumps(CHART | {"datasource": f"{dataset}__table"}),
    }
    return api.must("POST", "chart/", chart)["id"]


def photograph(url, chart, path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 860})
        page.set_default_timeout(180_000)
        page.route(
            "**", lambda route: route.continue_() if route.request.url.startswith(url) else route.abort()
        )
        page.request.post(f"{url}/login/", form={"username": "admin", "password": "admin"})
        page.goto(f"{url}/explore/?slice_id={chart}")
        page.wait_for_selector(".chart-container canvas")
        page.wait_for_timeout(3000)  # the bars grow into place
        page.screenshot(path=path)


def main(path):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(CENSUS, f"{folder}/census", ignore=shutil.ignore_patterns("ledger*"))
        config = Path(folder, "census", "gateway.toml")
        add_analyst(config, "analyst")
        with ServerProcess(config) as server, running_superset(Path(folder, "home")) as url:
            photograph(url, add_chart(Api(url), server.url(scheme="postgresql+psycopg2")), path)


if __name__ == "__main__":
    main(sys.argv[1])
