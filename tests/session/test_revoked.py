"""What a session has prepared, bound or been told before is no way round a change of access."""

import pytest

from gateway.errors import AccessRevoked, Refused
from gateway.session import Session
from tests.support.gateway import CLINIC, copied, serving

COUNTS = "SELECT region, count(*) FROM people GROUP BY 1 ORDER BY 1"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with serving(copied(CLINIC, tmp_path_factory.mktemp("revoked"))) as gateway:
        yield gateway


def script(before, after):
    def ready(session):
        list(session.run(before))
        return lambda: list(session.run(after))

    return ready


def portal(sql, before="BEGIN", *, begun=False):
    def ready(session):
        list(session.run(before))
        bound = session.bind("p", session.parse(sql), ())
        if begun:
            session.execute_portal(bound, 1)
        return lambda: session.execute_portal(bound, 1)

    return ready


PREPARE, DECLARE = f"BEGIN; PREPARE q AS {COUNTS}", f"BEGIN; DECLARE c CURSOR FOR {COUNTS}"
NOT_YET_RUN = {
    "replay": script("BEGIN", COUNTS),
    "explain": script(f"EXPLAIN {COUNTS}", f"EXPLAIN {COUNTS}"),
    "copy": script("BEGIN", f"COPY ({COUNTS}) TO STDOUT"),
    "execute": script(PREPARE, "EXECUTE q"),
    "fetch": script(DECLARE, "FETCH c"),
    "portal": portal(COUNTS),
    "portal of copy": portal(f"COPY ({COUNTS}) TO STDOUT"),
    "portal of execute": portal("EXECUTE q", PREPARE),
    "portal of fetch": portal("FETCH c", DECLARE),
}
HALF_READ = {
    "open cursor": script(f"{DECLARE}; FETCH c", "FETCH c"),
    "suspended portal": portal(COUNTS, begun=True),
    "portal of fetch from an open cursor": portal("FETCH c", f"{DECLARE}; FETCH c"),
}


def last_step(gateway, ready):
    analyst = gateway.analyst()
    session = Session(gateway.service, analyst.name)
    list(session.run(COUNTS))  # so that the statement, its answer and the analyst's standing are all cached
    step = ready(session)
    gateway.service.accountant.flush()
    gateway.service.check_access(analyst.name)
    return analyst.name, step


@pytest.mark.parametrize("way", NOT_YET_RUN | HALF_READ)
def test_a_disabled_analyst_gets_no_more_rows(gateway, way):
    name, step = last_step(gateway, (NOT_YET_RUN | HALF_READ)[way])
    gateway.service.accountant.admin.set_enabled(name, False)
    with pytest.raises(AccessRevoked):
        step()


@pytest.mark.parametrize("way", NOT_YET_RUN)
def test_a_table_that_is_no_longer_granted_gives_no_new_result(gateway, way):
    name, step = last_step(gateway, NOT_YET_RUN[way])
    gateway.service.accountant.admin.grant(name, tables=["visits"])
    with pytest.raises(Refused, match="people"):
        step()
