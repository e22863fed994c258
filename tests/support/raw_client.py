"""A client that sends any bytes, for what drivers never do, and shows replies in a form fit to compare."""

import socket
import struct
from contextlib import suppress

from scramp import ScramClient

SSL_REQUEST = struct.pack("!II", 8, 80877103)
GSSENC_REQUEST = struct.pack("!II", 8, 80877104)


def message(kind, body=b""):
    return kind + struct.pack("!I", len(body) + 4) + body


def string(text):
    return (text if isinstance(text, bytes) else text.encode()) + b"\0"


def numbers(code, values):
    return struct.pack(f"!H{len(values)}{code}", len(values), *values)


def startup(version=3 << 16, **parameters):
    body = b"".join(string(name) + string(value) for name, value in parameters.items())
    return message(b"", struct.pack("!I", version) + body + b"\0")


def cancel_request(key):
    return message(b"", struct.pack("!I", 80877102) + key)


def sasl_start(mechanism, data):
    return message(b"p", string(mechanism) + struct.pack("!i", len(data)) + data)


def query(sql):
    return message(b"Q", string(sql))


def parse(sql, name="", oids=()):
    return message(b"P", string(name) + string(sql) + numbers("I", oids))


def bind(*values, portal="", statement="", formats=(), results=()):
    fields = [b"\xff" * 4 if value is None else struct.pack("!i", len(value)) + value for value in values]
    head = string(portal) + string(statement) + numbers("h", formats) + struct.pack("!H", len(values))
    return message(b"B", head + b"".join(fields) + numbers("h", results))


def describe(kind, name=""):
    return message(b"D", kind.encode() + string(name))


def execute(portal="", rows=0):
    return message(b"E", string(portal) + struct.pack("!i", rows))


def close(kind, name=""):
    return message(b"C", kind.encode() + string(name))


SYNC, FLUSH = message(b"S"), message(b"H")


def fields(body):
    """Of an error or a notice."""
    return {chr(part[0]): part[1:].decode() for part in body.split(b"\0") if part}


def summary(kind, body):
    """A reply without the parts in which two correct servers may differ."""
    if kind in "EN":
        report = fields(body)
        return kind, report["S"], report["C"] if kind == "E" else ""
    if kind == "T":
        columns, rest = [], body[2:]
        while rest:
            name, _, rest = rest.partition(b"\0")
            _, _, oid, size, _, format = struct.unpack("!IhIhih", rest[:18])
            columns.append((name.decode(), oid, size, format))
            rest = rest[18:]
        return kind, *columns
    return kind, body


class RawClient:
    def __init__(self, port=None, connected=None):
        self.socket = connected or socket.create_connection(("127.0.0.1", port))
        self.socket.settimeout(60)
        self.key = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, *messages):
        self.socket.sendall(b"".join(messages))

    def take(self, count):
        data = b""
        with suppress(BrokenPipeError):  # a newer OpenSSL answers a close without notice by an alert
            while len(data) < count and (more := self.socket.recv(count - len(data))):
                data += more
        return data

    def read(self):
        """The next reply's type and body; None once the server has closed."""
        head = self.take(5)
        return (chr(head[0]), self.take(int.from_bytes(head[1:]) - 4)) if head else None

    def until(self, last="Z"):
        """The replies up to one of these types, or up to the close."""
        replies = []
        while reply := self.read():
            replies.append(reply)
            if reply[0] in last:
                break
        return replies

    def exchange(self, *messages):
        self.send(*messages)
        return self.until()

    def last_words(self):
        """The fields of the error with which the server closes."""
        kind, body = self.until("")[-1]
        assert kind == "E" and fields(body)["S"] == "FATAL"
        return fields(body)

    def log_in(self, user, password, **parameters):
        """Every reply up to the first ReadyForQuery, or up to the close."""
        self.send(startup(user=user, **parameters))
        replies = self.until("RE")
        if replies[-1][1][:4] == (10).to_bytes(4):
            scram = ScramClient(["SCRAM-SHA-256"], "ignored", password)
            self.send(sasl_start("SCRAM-SHA-256", scram.get_client_first().encode()))
            replies.append(self.read())
            scram.set_server_first(replies[-1][1][4:].decode())
            self.send(message(b"p", scram.get_client_final().encode()))
            replies.append(self.read())
            if replies[-1][0] == "R":
                scram.set_server_final(replies[-1][1][4:].decode())
        replies += self.until()
        self.key = dict(replies).get("K")
        return replies
