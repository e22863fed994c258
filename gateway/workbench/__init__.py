"""A locked-down DuckDB in a child process, for everything that is computed from public values."""

from gateway.workbench.process import Workbench
from gateway.workbench.protocol import Limits

__all__ = ["Limits", "Workbench"]
