"""A real Spark Connect server on loopback, from the pyspark package."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.programs import free_port, missing

_START_SECONDS = 120
FOR_SMALL_DATA = {  # where compiling takes longer than running
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.shuffle.partitions": 1,
}
AS_BY_DEFAULT = {
    "spark.sql.codegen.wholeStage": "true",
    "spark.sql.codegen.factoryMode": "FALLBACK",
    "spark.sql.adaptive.enabled": "true",
    "spark.sql.shuffle.partitions": "3",
}


class Spark:
    def __init__(self, memory="2g", **settings):
        self.folder = Path(tempfile.mkdtemp(prefix="gateway-spark-"))
        self.port = free_port()
        self.url = f"sc://127.0.0.1:{self.port}"
        self._settings = {
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": self.port,
            "spark.driver.host": "127.0.0.1",
            "spark.driver.memory": memory,
            "spark.local.dir": self.folder,
            "spark.sql.shuffle.partitions": 2,
            "spark.log.level": "WARN",
            "spark.ui.enabled": "false",
        } | settings
        self.start()

    def start(self):
        home = Path(importlib.util.find_spec("pyspark").origin).parent
        command = [home / "bin/spark-submit", "--master", "local[2]"]
        command += [f"--conf={name}={value}" for name, value in self._settings.items()]
        command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
        environment = {
            "SPARK_HOME": str(home),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "PYSPARK_PYTHON": sys.executable,
        }
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | environment, stdout=log, stderr=log
            )
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline and self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.2)
        self.stop()
        raise RuntimeError(f"Spark did not start:\n{(self.folder / 'log').read_text()[-3000:]}")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)


@pytest.fixture(scope="session")
def spark():
    if importlib.util.find_spec("pyspark") is None or shutil.which("java") is None:
        missing("pyspark or Java")
    server = Spark(**FOR_SMALL_DATA)
    yield server
    server.close()
