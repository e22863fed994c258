"""How often one statement goes to the ledger."""

from threading import current_thread

from gateway.session import Session


def test_the_ledger_is_read_once_for_each_purpose_and_for_access_after_each_queue(gateway, monkeypatch):
    session, book, reads = (
        Session(gateway.service, gateway.analyst().name),
        gateway.service.accountant.book,
        [],
    )
    read = book.read
    monkeypatch.setattr(book, "read", lambda: reads.append(current_thread().name) or read())
    sql = "SELECT region, count(*), avg(age), stddev(hours) FROM people GROUP BY 1"
    for text, expected in (
        (sql, 5),
        (sql, 1),
        (f"{sql} ORDER BY 2", 3),
    ):  # fresh, in memory, and in the ledger
        reads.clear()
        list(session.run(text))
        own = len(reads) - reads.count("ledger-log")  # that thread reads at any time
        assert own == expected
