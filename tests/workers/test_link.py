import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from adapters.base import Control, Interrupted, Unsupported
from gateway.errors import InternalError, InvalidSql
from gateway.server.workers.link import Link, LinkBroken

ERRORS = [InvalidSql("no", hint="h", position=3, sqlstate="42703"), Unsupported("x", "y", hint="z")]


class Ends:
    """A link, whose other end calls `answer`."""

    def __init__(self, answer):
        self.files = [
            os.fdopen(end, mode) for _ in "ab" for end, mode in zip(os.pipe(), ("rb", "wb"), strict=True)
        ]
        self.link, other = (
            Link(self.files[0], self.files[3], None),
            Link(self.files[2], self.files[1], answer),
        )
        self.threads = [threading.Thread(target=one.listen) for one in (self.link, other)]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self.link

    def __exit__(self, *_):
        for writing, thread, reading in zip(self.files[1::2], self.threads, self.files[::2], strict=True):
            writing.close()
            thread.join()
            reading.close()


def fail(_, number):
    raise ERRORS[number] if number < len(ERRORS) else KeyError("a private value")


def test_calls_at_once_each_get_their_own_reply():
    requests = [bytes([n]) * (n * 20_000) for n in range(20)]  # most are larger than a pipe holds
    with Ends(lambda _, request: request * 2) as link, ThreadPoolExecutor(20) as threads:
        assert list(threads.map(link.ask, requests)) == [request * 2 for request in requests]


def test_errors_arrive_whole_and_a_bug_without_its_text():
    with Ends(fail) as link:
        for number, error in enumerate(ERRORS):
            with pytest.raises(type(error)) as raised:
                link.ask(number)
            assert (str(raised.value), vars(raised.value)) == (str(error), vars(error))
        with pytest.raises(InternalError, match=r"^internal error$"):
            link.ask(len(ERRORS))


def test_a_reply_that_cannot_be_pickled_is_an_error_and_not_a_hang():
    with Ends(lambda *_: threading.Lock()) as link, pytest.raises(InternalError):
        link.ask(None)


def test_a_cancel_that_follows_its_call_at_once_is_not_lost():
    with Ends(lambda call, _: call.receive(call.control)) as link, link.calling(None) as call:
        call.cancel()
        with pytest.raises(Interrupted):
            call.receive(Control(30)).result()
        assert not link._calls


def test_a_broken_link_ends_waiting_and_later_calls():
    ends = Ends(lambda *_: ends.files[1].close())
    with ends as link:
        for _ in range(2):
            with pytest.raises(LinkBroken):
                link.ask(None)
