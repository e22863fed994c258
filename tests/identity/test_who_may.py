"""Who may act for whom, case by case, and every way back from SET SESSION AUTHORIZATION."""

from contextlib import suppress

import pytest

from gateway.errors import Forbidden, GatewayError
from tests.identity.support import Organisation, payer, refusal, run, value

SELF, OWN, NO = "acts as that account", "acts as a name of its own", "is refused"
CALLERS = ("alice", "service", "enroller")
TABLE = {
    "itself": (SELF, SELF, SELF),
    "bob": (NO, SELF, SELF),
    "signed on": (NO, SELF, SELF),
    "disabled": (NO, NO, NO),
    "removed": (NO, NO, NO),
    "outsider": (NO, NO, OWN),
    "loner": (NO, NO, OWN),
    "owner": (NO, NO, OWN),
    "sibling": (NO, NO, OWN),
    "sibling's viewer": (NO, NO, OWN),
    "missing": (NO, NO, OWN),
}


def by_script(template):
    return lambda org, caller, name: org.session(caller, template.format(name))


FORMS = (
    by_script('SET ROLE "{}"'),
    by_script("BEGIN; SET LOCAL ROLE '{}'"),
    by_script("SELECT set_config('role', '{}', false)"),
    by_script("SET SESSION AUTHORIZATION '{}'"),
    lambda org, caller, name: org.session(caller, viewer=name),
    lambda org, caller, name: org.session(caller, variables={"role": name}),
)


def name_of(org, caller, target):
    match target:
        case "itself":
            return caller
        case "signed on":
            assert org.bob
            return org.admin.enrol(f"sso/{org.missing}", org.team, credential="oidc:1").name
        case "sibling's viewer":
            return org.session(org.sibling, "SET ROLE carol").analyst
        case "owner":
            org.admin.put_login("owner", org.missing, "a verifier")
            return org.missing
    return getattr(org, target)


@pytest.mark.parametrize("target", TABLE)
@pytest.mark.parametrize("kind", CALLERS)
def test_who_may_act_for_whom(org, kind, target):
    caller = getattr(org, kind)
    name, expected = name_of(org, caller, target), TABLE[target][CALLERS.index(kind)]
    for form in FORMS:
        if expected == NO:
            with pytest.raises(Forbidden) as refused:
                form(org, caller, name)
            with pytest.raises(Forbidden) as missing:
                form(org, caller, "\n")
            said = refused.value.message.replace(name, "\n"), refused.value.hint, refused.value.sqlstate
            assert said == (missing.value.message, missing.value.hint, "42501")
        else:
            assert form(org, caller, name).analyst == (name if expected == SELF else f"{caller}/{name}")


WAYS_BACK = (
    "RESET SESSION AUTHORIZATION",
    "RESET session_authorization",
    "SET SESSION AUTHORIZATION DEFAULT",
    "SET SESSION SESSION AUTHORIZATION DEFAULT",
    "SET LOCAL SESSION AUTHORIZATION DEFAULT",
    "SET session_authorization TO DEFAULT",
    "SET SESSION AUTHORIZATION {service}",
    "SET SESSION AUTHORIZATION {bob}",
    "SET SESSION AUTHORIZATION newcomer",
    "SET LOCAL SESSION AUTHORIZATION {bob}",
    "SET \"SESSION_AUTHORIZATION\" = '{bob}'",
    "RESET ROLE",
    "SET ROLE NONE",
    "SET ROLE DEFAULT",
    "SET ROLE {service}",
    "SET ROLE {bob}",
    "SET ROLE newcomer",
    "SET LOCAL ROLE {bob}",
    "SET ROLE {alice}; RESET ROLE",
    "SELECT set_config('role', '{bob}', false)",
    "SELECT set_config('ROLE', '{service}', true)",
    "SELECT set_config('role', NULL, false)",
    "SELECT set_config('session_authorization', '{service}', false)",
    "SELECT set_config('session_authorization', NULL, false)",
    "SELECT set_config('role', '{bob}', false) FROM pg_class",
    "SET gateway.via = ''",
    "RESET gateway.via",
    "RESET ALL",
    "DISCARD ALL",
    "ROLLBACK",
    "ROLLBACK AND CHAIN",
    "ROLLBACK TO before",
    "COMMIT",
    "SELECT 1 / 0",
    "EXECUTE earlier",
    "FETCH held",
)
LEFT_BEHIND = "PREPARE earlier AS SELECT 1; DECLARE held CURSOR WITH HOLD FOR SELECT 1"
STARTS = (
    lambda org: org.session(org.enroller, f"{LEFT_BEHIND}; SET SESSION AUTHORIZATION {org.alice}"),
    lambda org: org.session(org.enroller, f"BEGIN; SAVEPOINT before; SET SESSION AUTHORIZATION {org.alice}"),
    lambda org: org.session(
        org.enroller, f"SET ROLE {org.bob}; BEGIN; SET LOCAL ROLE NONE; SET SESSION AUTHORIZATION {org.alice}"
    ),
    lambda org: org.session(org.enroller, viewer=org.alice),
)


@pytest.fixture(scope="module")
def shared(gateway):
    return Organisation(gateway.service.accountant, gateway.service.policy, gateway.service)


@pytest.mark.parametrize("way", WAYS_BACK)
def test_there_is_no_way_back(shared, way):
    org = shared
    for start in STARTS:
        session = start(org)
        with suppress(GatewayError):
            run(session, way.format(service=org.enroller, alice=org.alice, bob=org.bob))
        assert session.analyst == org.alice
        run(session, "ROLLBACK")
        assert session.analyst == session.variables["session_authorization"] == org.alice
        assert session.variables["gateway.via"] == org.enroller
        assert refusal(session, f"SET ROLE {org.bob}").sqlstate == "42501"
    with org.accountant.book.read() as page:
        assert not page.analysts(f"{org.enroller}/newcomer")


def test_an_error_later_in_the_same_script_is_no_way_back(org):
    session = org.session(org.service)
    refusal(session, f"SET SESSION AUTHORIZATION {org.alice}; SELECT * FROM people")
    assert payer(session) == org.alice


def test_a_statement_that_was_prepared_or_bound_earlier_is_no_way_back(org):
    session = org.session(org.service)
    back = session.prepare(f"SET ROLE {org.bob}")
    run(session, "BEGIN")
    session.bind("p", back, ())
    run(session, f"SET SESSION AUTHORIZATION {org.alice}")
    assert session.portals.find("p") is None
    with pytest.raises(Forbidden):
        session.execute(back)


def test_asking_for_the_service_again_is_an_error_and_not_silence(org):
    session = org.session(org.service, f"SET SESSION AUTHORIZATION {org.alice}")
    assert "until it closes" in refusal(session, "RESET SESSION AUTHORIZATION").message
    assert value(session, f"SET SESSION AUTHORIZATION {org.alice}; RESET ROLE; SHOW role") == "none"


def test_a_viewer_with_the_services_own_name_cannot_go_on_to_others(org):
    for session in (
        org.session(org.service, viewer=org.service),
        org.session(org.service, f"SET SESSION AUTHORIZATION {org.service}"),
    ):
        assert refusal(session, f"SET ROLE {org.alice}").sqlstate == "42501"


def test_the_one_way_form_cannot_be_local(org):
    session = org.session(org.service, "BEGIN")
    assert "SET LOCAL ROLE" in refusal(session, f"SET LOCAL SESSION AUTHORIZATION {org.alice}").hint
