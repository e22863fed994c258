"""Does in pgAdmin what a user would, by the requests that its pages make. It runs in pgAdmin's virtualenv.

    python pgadmin_drive.py FOLDER URL SQL

It writes FOLDER/report.json: the nodes of the tree, the requests that failed, and the rows of the query.
"""

import json
import os
import sys
import sysconfig
import time
from pathlib import Path
from urllib.parse import urlsplit

CONFIG = """
SERVER_MODE = False
DATA_DIR = {folder!r}
UPGRADE_CHECK_ENABLED = False
AUTO_DISCOVER_SERVERS = False
LLM_ENABLED = False
MASTER_PASSWORD_REQUIRED = False
USE_OS_SECRET_STORAGE = False
"""
TABS = ("obj", "sql", "stats", "dependency", "dependent")
CHARTS = "session_stats,tps_stats,ti_stats,to_stats,bio_stats"


def start(folder):
    config = folder / "config_distro.py"
    config.write_text(CONFIG.format(folder=str(folder)))
    os.environ["CONFIG_DISTRO_FILE_PATH"] = str(config)
    sys.path.insert(0, str(Path(sysconfig.get_path("purelib"), "pgadmin4")))
    from pgAdmin4 import app

    app.config["WTF_CSRF_ENABLED"] = False
    return app.test_client()


class User:
    def __init__(self, client):
        self.client, self.nodes, self.failures = client, [], []

    def ask(self, path, body=None):
        reply = self.client.get(path) if body is None else self.client.post(path, json=body)
        if reply.status_code == 200:
            return reply.get_json(force=True, silent=True)
        self.failures.append([path, reply.status_code, reply.get_data(as_text=True)[:400]])
        return None

    def connect(self, url):
        self.ask("/browser/")
        server = {"name": "gateway", "host": url.hostname, "port": url.port, "db": url.path[1:], "role": None}
        server |= {"username": url.username, "password": url.password, "connect_now": True, "gid": 1}
        reply = self.ask("/browser/server/obj/1/", server | {"connection_params": []})
        if reply is None:
            sys.exit(str(self.failures))
        return reply["node"]

    def expand(self, node, parents, path, wanted):
        """Open a node and all below it. Of like nodes, only the first and the wanted ones are opened."""
        kind, ids = node["_type"], "/".join(map(str, parents))
        if kind.startswith("coll-"):
            below = self.ask(f"/browser/{kind[5:]}/nodes/{ids}/")
            self.tab(f"/browser/{kind[5:]}/obj/{ids}/")
        else:
            parents = [*parents, node["_id"]]
            if kind == "database":
                self.ask(f"/browser/database/connect/{ids}/{node['_id']}", {})
                self.database = node["_id"]
            for tab in TABS:
                self.tab(f"/browser/{kind}/{tab}/{ids}/{node['_id']}")
            below = node["inode"] and self.ask(f"/browser/{kind}/children/{ids}/{node['_id']}")
        children = below["data"] if below else []
        named = [child for child in children if child["label"] in wanted]
        for child in children:
            self.nodes.append(f"{path}/{child['label']}")
            if not kind.startswith("coll-") or child in (named or children[:1]):
                self.expand(child, parents, f"{path}/{child['label']}", wanted)

    def tab(self, path):
        self.ask(path)
        if self.failures and self.failures[-1][:2] in (
            [path, 404],
            [path, 406],
        ):  # this kind of node has no such tab
            self.failures.pop()

    def dashboard(self, server):
        for ids in (server, f"{server}/{self.database}"):
            self.ask(f"/dashboard/dashboard_stats/{ids}?chart_names={CHARTS}")
            for panel in ("activity", "locks", "prepared"):
                self.ask(f"/dashboard/{panel}/{ids}")
        self.ask(f"/dashboard/config/{server}")

    def query(self, server, database, sql):
        self.ask(f"/sqleditor/initialize/sqleditor/7/1/{server}/{self.database}", {"dbname": database})
        self.ask("/sqleditor/query_tool/start/7", {"sql": sql, "explain_plan": None})
        while (reply := self.ask("/sqleditor/poll/7")) and reply["data"]["status"] == "Busy":
            time.sleep(0.05)
        return reply and reply["data"]

    def complete(self, text):
        reply = self.ask("/sqleditor/autocomplete/7", [text, text])
        return reply and list(reply["data"]["result"])


def main(folder, url, sql):
    user, url = User(start(Path(folder))), urlsplit(url)
    server = user.connect(url)
    user.expand(server, [1], "", {url.path[1:], url.username, "public", "gateway", "people"})
    user.dashboard(server["_id"])
    report = {
        "query": user.query(server["_id"], url.path[1:], sql),
        "completions": user.complete("SELECT * FROM peo"),
    }
    Path(folder, "report.json").write_text(
        json.dumps(report | {"nodes": user.nodes, "failures": user.failures})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
