"""Single sign-on against a real provider: the console in Chromium, the HTTP API and the SQL port."""

import json
import signal
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import urlsplit

import psycopg
import pytest
from joserfc import jwt
from joserfc.jwk import OctKey
from playwright.sync_api import expect

from gateway.users.sso import ProviderDown
from gateway.users.sso import provider as published
from tests.identity.provider import API, NOWHERE, OTHER_API, SECRET, ProviderProcess, new_key
from tests.support.server import PASSWORD
from tests.web.support import BY_REGION, MARKUP, WebProcess, write_example

pytestmark = pytest.mark.integration
expect.set_options(timeout=30_000)

PEOPLE = {
    "u1": {"preferred_username": "ann", "groups": ["staff", "analysts"]},
    "u2": {"preferred_username": "analyst", "groups": ["analysts"]},
    "u3": {"preferred_username": "visitor", "groups": ["staff"]},
    "u4": {"preferred_username": MARKUP, "groups": ["analysts"]},
    "u5": {"preferred_username": "leaver", "groups": ["analysts"]},
}
SSO = """
[sso]
issuer = "{}"
client_id = "gateway"
audience = "{}"
teams = {{ analysts = "lab" }}
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sso")
    provider = ProviderProcess(folder, PEOPLE)
    # The gateway starts first, so it does so while the provider is down.
    with WebProcess(write_example(folder, SSO.format(provider.issuer, API))) as web:
        provider.redirects.append(web.address)
        try:
            provider.start()
            yield provider, web
        finally:
            provider.stop()
        assert "internal error" not in web.log() and "eyJ" not in web.log()


@pytest.fixture
def provider(running):
    return running[0]


@pytest.fixture
def web(running):
    return running[1]


@pytest.fixture
def reconfigure(web):
    before = web.config.read_text()

    def change(old, new):
        web.config.write_text(before.replace(old, new))
        assert web.reload()

    yield change
    change("", "")


@pytest.fixture
def page(browser, web):
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: urlsplit(sent.url).hostname == web.host or faults.append(sent.url))
        page.goto(web.address)
        yield page
        assert not faults


def sign_on(page, account, button="Allow"):
    page.get_by_role("button", name="Continue with 127.0.0.1").click()
    page.get_by_label("Account").fill(account)
    page.get_by_role("button", name=button).click()


def over_http(web, token, path="/v1/budget"):
    return web.http.get(path, headers={"Authorization": f"Bearer {token}"})


def over_sql(web, token, user="sso"):
    with psycopg.connect(host=web.host, port=web.port, user=user, password=token) as connection:
        return connection.execute("SELECT analyst FROM gateway.budget").fetchone()[0]


def assert_refused(web, token, why):
    reply = over_http(web, token)
    assert reply.status_code == 401 and why in reply.json()["error"]["message"]
    with pytest.raises(psycopg.OperationalError, match=why):
        over_sql(web, token)


def claims_of(token):
    return json.loads(urlsafe_b64decode(token.split(".")[1] + "=="))


def signed(claims, key, algorithm="RS256", kid=None):
    return jwt.encode({"alg": algorithm, "kid": kid or key.kid}, claims, key)


def through_the_flow(web, provider, account, **changes):
    away = web.http.post("/v1/sso/start", json={"redirect_uri": NOWHERE}).json()
    back = provider.code(away["url"], account)
    body = {"redirect_uri": NOWHERE, "code": back["code"], "iss": back["iss"], "verifier": away["verifier"]}
    return web.http.post("/v1/sso/finish", json=body | changes), body


def test_the_console_signs_in_by_the_provider_and_charges_that_person(page, web, provider):
    asked = []
    page.on("request", lambda sent: asked.append(sent.url))
    sign_on(page, "u1")
    expect(page.locator("#who")).to_have_text("sso/ann")
    assert page.url == web.address and any("code_challenge_method=S256" in url for url in asked)
    page.get_by_label("SQL").fill(BY_REGION)
    page.get_by_role("button", name="Check price").click()
    page.get_by_role("button", name="Run for").click()
    expect(page.locator("#result:not(.stale) table")).to_be_visible()
    page.reload()
    expect(page.locator("#who")).to_have_text("sso/ann")

    token = provider.token("u1")
    budget = over_http(web, token).json()
    assert (budget["analyst"], budget["team"]) == ("sso/ann", "lab") and budget["share_spent"] > 0
    assert over_http(web, token, "/v1/history").json()["history"][0]["query"] == BY_REGION
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()


def test_the_console_says_why_someone_is_not_signed_in(page, web):
    sign_on(page, "u1", "Deny")
    expect(page.get_by_role("alert")).to_contain_text("<b>No</b>")
    page.goto(f"{web.address}?code=planted&state=planted")
    expect(page.get_by_role("alert")).to_contain_text("not begun here")
    sign_on(page, "u3")
    expect(page.get_by_role("alert")).to_contain_text("in no group")


def test_a_name_from_the_provider_stays_text(page):
    sign_on(page, "u4")
    expect(page.locator("#who")).to_have_text(f"sso/{MARKUP}")


def test_a_code_serves_once_and_only_the_browser_that_asked_for_it(web, provider):
    assert through_the_flow(web, provider, "u1", verifier="v" * 64)[0].status_code == 401
    assert through_the_flow(web, provider, "u1", iss="https://login.example.org")[0].status_code == 401
    reply, body = through_the_flow(web, provider, "u1")
    assert over_http(web, reply.json()["key"]).json()["analyst"] == "sso/ann"
    assert web.http.post("/v1/sso/finish", json=body).status_code == 401
    assert web.http.post("/v1/sso/finish", json=body | {"code": 1}).status_code == 400
    assert web.http.post("/v1/sso/finish", json=body | {"code": "c" * 20_000}).status_code == 413


def test_an_id_token_from_another_sign_in_is_refused(web, provider):
    away = web.http.post("/v1/sso/start", json={"redirect_uri": NOWHERE}).json()
    code = provider.code(away["url"].replace("nonce=", "nonce=0"), "u1")["code"]
    body = {"redirect_uri": NOWHERE, "code": code, "verifier": away["verifier"]}
    assert "another sign-in" in web.http.post("/v1/sso/finish", json=body).json()["error"]["message"]


def test_a_provider_that_names_another_issuer_is_not_used(provider, caplog):
    with pytest.raises(ProviderDown):
        published.Provider(f"{provider.issuer}/").current()
    assert f"it calls itself '{provider.issuer}'" in caplog.text


def test_keys_are_fetched_again_as_they_age_and_dropped_in_a_long_outage(provider, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now, sleep=lambda _: None)
    monkeypatch.setattr(published, "time", clock)
    known = published.Provider(provider.issuer)

    def fetched_at(now):
        clock.now = now
        return known.current().asked_at

    assert [fetched_at(now) for now in (0, 299, 301)] == [0, 0, 301]
    provider.stop()
    try:
        assert fetched_at(3900) == 301
        with pytest.raises(ProviderDown):
            fetched_at(3902)
    finally:
        provider.start()
    assert fetched_at(3904) == 3904


def test_a_client_with_a_secret_and_a_policy_that_drops_a_group(web, provider, reconfigure):
    reconfigure('client_id = "gateway"', f'client_id = "confidential"\nclient_secret = "{SECRET}"')
    key = through_the_flow(web, provider, "u1")[0].json()["key"]
    assert over_http(web, key).status_code == 200
    reconfigure("{ analysts =", "{ others =")
    assert over_http(web, key).status_code == 401


def test_without_an_audience_a_client_presents_its_id_token(web, provider, reconfigure):
    token = provider.token("u1", kind="id_token")
    assert_refused(web, token, "another audience")
    reconfigure(f'audience = "{API}"', "")
    assert over_sql(web, token) == "sso/ann"
    assert_refused(web, provider.token("u1", client="other", kind="id_token"), "another audience")


def test_a_token_is_a_sql_password_under_the_name_sso(web, provider):
    token = provider.token("u1")
    assert over_sql(web, token) == over_sql(web, token, "sso/ann") == "sso/ann"
    many = signed(claims_of(token) | {"groups": ["analysts", *["g" * 36] * 500]}, provider.keys[0])
    assert over_sql(web, many) == "sso/ann"
    for user, password, why in (
        ("sso/analyst", token, "someone else's"),
        ("ann", token, "use the user name sso"),
        ("sso", PASSWORD, "not a sign-on token"),
    ):
        with pytest.raises(psycopg.OperationalError, match=why):
            over_sql(web, password, user)


def test_an_outside_identity_is_never_the_local_account_of_its_name(web, provider):
    assert web.ask("analyst", BY_REGION).status_code == 200
    token = provider.token("u2")
    assert over_sql(web, token) == "sso/analyst"
    assert over_http(web, token, "/v1/history").json() == {"history": []}
    assert web.get("sso/analyst", "/v1/budget").status_code == 401
    assert web.http.post("/v1/session", headers={"Authorization": f"Bearer {token}"}).status_code == 403


def test_wrong_tokens_are_refused_on_both_ports(web, provider, tmp_path):
    good, key = provider.token("u1"), provider.keys[0]
    claims, (head, body, signature) = claims_of(good), good.split(".")
    assert over_http(web, signed(claims, key)).status_code == 200

    def encoded(value):
        return urlsafe_b64encode(json.dumps(value).encode()).rstrip(b"=").decode()

    twin = ProviderProcess(tmp_path, PEOPLE)
    twin.keys = provider.keys  # as the tenants of one host share keys
    try:
        twin.start()
        foreign = twin.token("u1")
    finally:
        twin.stop()
    public = OctKey.import_key(json.dumps(key.as_dict(private=False)))
    for token, why in (
        (signed(claims | {"exp": int(time.time()) - 1}, key), "expired"),
        (signed(claims | {"exp": int(time.time()) - 3600}, key), "expired"),
        (signed({name: value for name, value in claims.items() if name != "exp"}, key), "no valid exp"),
        (signed(claims | {"nbf": int(time.time()) + 3600}, key), "not valid yet"),
        (signed(claims | {"sub": ""}, key), "no valid sub"),
        (signed(claims | {"cnf": {"jkt": "a key"}}, key), "not a bearer token"),
        (f"{encoded({'alg': 'none', 'kid': key.kid})}.{body}.", "not signed"),
        (f"{encoded({'alg': ['RS256']})}.{body}.{signature}", "not signed"),
        (f"{encoded([])}.{body}.{signature}", "not signed"),
        ("a.b.c", "not signed"),
        (signed(claims, public, "HS256", key.kid), "not signed"),
        (f"{head}.{encoded(claims | {'sub': 'u2'})}.{signature}", "not signed"),
        (provider.token("u1", resource=OTHER_API), "another audience"),
        (foreign, "another issuer"),
        (provider.token("u3"), "no group"),
    ):
        assert_refused(web, token, why)


def test_disabling_an_account_ends_its_tokens_and_sign_ins(web, provider):
    token, key = provider.token("u5"), through_the_flow(web, provider, "u5")[0].json()["key"]
    assert web.command("user", "disable", "sso/leaver").exit_code == 0
    assert_refused(web, token, "disabled")
    assert over_http(web, key).status_code == 401


def test_rotated_keys_work_and_withdrawn_ones_do_not(web, provider):
    old = provider.token("u1")
    assert over_http(web, old).status_code == 200
    provider.keys = [new_key()]
    provider.start()
    assert over_sql(web, provider.token("u1")) == "sso/ann"
    assert_refused(web, old, "not signed")


def test_while_the_provider_hangs_or_is_down_passwords_and_known_keys_go_on(web, provider):
    token = provider.token("u1")
    unknown = signed(claims_of(token), provider.keys[0], kid="the next key")
    assert over_http(web, token).status_code == 200

    def others_go_on():
        assert web.get("analyst", "/v1/budget").status_code == over_http(web, token).status_code == 200
        assert over_sql(web, PASSWORD, "analyst") == "analyst"

    provider.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(60) as pool:
        waiting = [pool.submit(over_http, web, unknown) for _ in range(60)]
        others_go_on()
        assert {reply.result().status_code for reply in waiting} == {503}
    provider.stop()
    others_go_on()
    body = {"redirect_uri": NOWHERE, "code": "c", "verifier": "v"}
    assert "cannot be reached" in web.http.post("/v1/sso/finish", json=body).json()["error"]["message"]
    provider.start()
    assert through_the_flow(web, provider, "u1")[0].status_code == 200
