"""The texts that a cast reads, as patterns in the syntax that RE2, PostgreSQL and Java share."""

from __future__ import annotations

SPACES = " \t\n\r\v\f"
INTEGER = "[+-]?[0-9]+"
DECIMAL = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
FLOAT = f"{DECIMAL}(?:[eE][+-]?[0-9]{{1,3}})?"
NAN = "[Nn][Aa][Nn]"
INFINITY = "[+-]?[Ii][Nn][Ff](?:[Ii][Nn][Ii][Tt][Yy])?"
# Its groups: year, month, day, hour, minute, seconds, and the offset's signed hours and its minutes.
TIME = (
    "([0-9]{4})(?=-[0-9]+-|/[0-9]+/).([0-9]{1,2}).([0-9]{1,2})"
    r"(?:[ T]([0-9]{1,2}):([0-9]{2})(?::([0-5][0-9](?:\.[0-9]{1,6})?)(?:(?<=\.[0-9]{6})[0-9]*)?)?"
    " ?(?:Z|UTC|([+-](?:0[0-9]|1[0-5]))(?::?([0-5][0-9]))?)?)?"
)
TRUE = ("t", "tr", "tru", "true", "y", "ye", "yes", "on", "1")
FALSE = ("f", "fa", "fal", "fals", "false", "n", "no", "of", "off", "0")
MOST_CHARACTERS = 1000  # of a text that is read as a number or a time
