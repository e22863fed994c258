"""The peers: their environments, the settings worth trying, and a worker process for each."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from benchmarks.suite.bench import ROOT, say

REQUIREMENTS = {
    # DuckDB 2 refuses the window that SmartNoise writes to sample a person's rows.
    "SmartNoise": ["smartnoise-sql==1.0.10", "duckdb==1.5.5"],
    "OpenDP": ["opendp[polars]==0.16.0"],
    "Qrlew": ["pyqrlew==0.9.27", "duckdb==2.0.1"],
    "diffprivlib": ["diffprivlib==0.6.6", "scikit-learn<1.7"],
}
SQL_PEERS = ("SmartNoise", "OpenDP", "Qrlew")


class PeerRefused(Exception):
    """The peer does not answer this query."""


def command(bench, name):
    """How to start the peer's worker. Its environment is installed if need be."""
    folder, wanted = bench.cache / "peers" / name.lower(), " ".join(REQUIREMENTS[name])
    python, stamp = folder / "bin" / "python", folder / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        say(f"installing {wanted}")
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", *REQUIREMENTS[name]]
        subprocess.run([python, *install], check=True, stdout=sys.stderr)
        stamp.write_text(wanted)
    return [python, "-m", f"benchmarks.peers.run_{name.lower()}"]


class Peer:
    """Its worker starts at the first request that the cache cannot answer."""

    def __init__(self, bench, name, stack):
        self.name = name
        self._bench, self._stack, self._worker = bench, stack, None

    def fastest_setting(self, case):
        if self.name == "OpenDP" and case.name == "median":
            return "1,001 candidates"
        return self.settings(case, 1)[0]

    def settings(self, case, queries):
        """Those that can give it the least error."""
        if self.name != "OpenDP":
            return ["Laplace" if self.name == "SmartNoise" else "Gaussian"]
        if case.name == "median":
            return ["105,001 candidates"]
        return ["Gaussian" if queries > 1 or case.name == "dates" else "Laplace"]

    def seconds(self, trial):
        return _unless_refused(self._ask(trial, 1, timed=True))["seconds"]

    def answers(self, trial, runs):
        """They are kept in the cache as they come, since a pinned peer's errors do not change."""
        if trial.setting.endswith("candidates"):
            runs = min(runs, 50)  # each takes seconds
        parts = self.name, self._bench.scale, trial.case.name, trial.setting, trial.epsilon, trial.queries
        path = self._bench.cache / "answers" / f"{'_'.join(map(str, parts))}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        kept = json.loads(path.read_text()) if path.exists() else {"answers": []}
        while (missing := runs - len(_unless_refused(kept)["answers"])) > 0:
            reply = self._ask(trial, min(missing, 5), timed=False)
            kept = reply if "refused" in reply else {"answers": kept["answers"] + reply["answers"]}
            (partial := path.with_suffix(".partial")).write_text(json.dumps(kept))
            partial.replace(path)
        return kept["answers"]

    def _ask(self, trial, runs, timed):
        if self._worker is None:
            started = [*command(self._bench, self.name), self._bench.case_files()]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._worker = self._stack.enter_context(subprocess.Popen(started, cwd=ROOT, text=True, **pipes))
            self._stack.callback(self._worker.terminate)
        request = vars(trial) | {"case": trial.case.name, "runs": runs, "timed": timed}
        print(json.dumps(request), file=self._worker.stdin, flush=True)
        if not (line := self._worker.stdout.readline()):
            raise RuntimeError(f"{self.name}'s worker ended with status {self._worker.wait()}")
        return json.loads(line)


def _unless_refused(reply):
    if "refused" in reply:
        raise PeerRefused(reply["refused"])
    return reply


@contextmanager
def sql_peers(bench):
    with ExitStack() as stack:
        yield [Peer(bench, name, stack) for name in SQL_PEERS if bench.peers]
