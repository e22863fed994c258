"""What the commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        help="The policy. By default $GATEWAY_CONFIG, or else ./gateway.toml.",
        show_default=False,
    ),
]
