"""The statements that steer a session (BEGIN, SET, FETCH, COPY...), which sqlglot misreads or skips."""

from gateway.sql.utility.parser import parse_command

__all__ = ["parse_command"]
