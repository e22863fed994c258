"""The `gateway` command, but it kills itself at one step of a release: `crashing.py STEP ARGUMENTS...`."""

import os
import signal
import sys

from accountant import Accountant, charging, storing

# Where the crash comes, whether it is after the call, and the charges and answers that it leaves on disk.
STEPS = {
    "inside the charge": (charging, "charge", True, (0, 0)),
    "after the charge": (Accountant, "charge", True, (1, 0)),
    "after the noise": (Accountant, "settle", False, (1, 0)),
    "inside the storing": (storing, "settle", True, (1, 0)),
    "after the storing": (Accountant, "settle", True, (1, 1)),
}


def main():
    from gateway.cli.main import main as gateway

    owner, name, after, _ = STEPS[sys.argv.pop(1)]
    original = getattr(owner, name)

    def crash(*arguments, **options):
        if after:
            original(*arguments, **options)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, name, crash)
    gateway()


if __name__ == "__main__":
    main()
