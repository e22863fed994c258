"""Finding the outside programs that tests drive."""

import os
import socket

import pytest


def missing(what):
    """Skip for lack of a program; in CI, which installs them all, fail."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
