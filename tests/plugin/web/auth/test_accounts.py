"""Tests of invitations, roles, sessions and API tokens through the account pages."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from click.testing import CliRunner
from sqlalchemy import select, update

from plugin.accounts.invitations import (
    accept_invitation,
    create_bootstrap_invitation,
    create_invitation,
    list_open_invitations,
)
from plugin.accounts.users import find_user_by_name, list_users, remove_user
from plugin.cli import main
from plugin.errors import RequestError
from plugin.store.accounts import ApiToken, Invitation, Role, UserSession
from plugin.store.base import Base, get_utc_now
from plugin.web.app import create_app
from plugin.web.context import get_current_actor
from tests.service import on_both_databases
from tests.web import (
    FAST_PASSWORD_HASH,
    PASSWORD,
    create_signed_in_client,
    create_test_user,
    get_csrf_token,
    sign_in,
)

NEW_PASSWORD = "another long password"


@pytest.fixture
def app(app):
    app.add_url_rule("/api/actor", view_func=get_current_actor)
    return app


def submit_join_form(app, link, name, password=PASSWORD, confirmation=None):
    client = app.test_client()
    form = {"name": name, "password": password, "again": confirmation or password}
    return client.post(link, data=form | {"csrf_token": get_csrf_token(client)})


def extract_secret(response):
    return re.search(r'id="secret">([^<]+)<', response.text)[1]


def create_invitation_link(admin_client, role="reviewer"):
    return extract_secret(
        admin_client.post("/admin/people/invitations", data={"role": role}, follow_redirects=True)
    )


def create_api_token(client, name="sync"):
    return extract_secret(
        client.post("/admin/account/tokens", data={"name": name}, follow_redirects=True)
    )


def request_with_token(app, token):
    return app.test_client().get("/api/actor", headers={"Authorization": f"Bearer {token}"})


def is_signed_in(client):
    return client.get("/api/actor").status_code == 200


def get_roles_by_name(service):
    with service.read() as db:
        return {user.name: user.role for user in list_users(db)}


def get_user_admin_url(service, name):
    with service.read() as db:
        return f"/admin/people/{find_user_by_name(db, name).id}"


def get_single_row_id(service, table):
    with service.read() as db:
        return db.scalars(select(table.id)).one()


def clone_session(client, app):
    clone = app.test_client()
    clone.set_cookie("faqgen_session", client.get_cookie("faqgen_session").value)
    return clone


def count_concurrent_successes(service, *operations):
    """Run `operations` concurrently, each in its own transaction, and count those that succeed."""

    def try_operation(operation):
        try:
            with service.write() as db:
                return bool(operation(db))
        except RequestError:
            return False

    with ThreadPoolExecutor(len(operations)) as pool:
        return sum(pool.map(try_operation, operations))


@on_both_databases
def test_bootstrap_links_create_only_one_admin(app, service, client):
    assert "no admin yet" in client.get("/sign-in").text
    with service.write() as db:
        first_link, second_link = create_bootstrap_invitation(db), create_bootstrap_invitation(db)
        latest_expiry = max(invitation.expires_at for invitation in list_open_invitations(db))
    assert latest_expiry <= get_utc_now() + timedelta(hours=1)
    assert "users invite --admin" in client.get("/join/expired").text
    assert client.get(first_link).status_code == 200
    form = {"name": "Owner", "password": PASSWORD, "again": PASSWORD}
    client.post(first_link, data=form | {"csrf_token": get_csrf_token(client, first_link)})
    assert client.get("/admin/people").status_code == 200
    assert (
        submit_join_form(app, first_link, "late").status_code
        == submit_join_form(app, second_link, "late").status_code
        == 404
    )
    with service.write() as db:
        assert create_bootstrap_invitation(db) is None


@on_both_databases
def test_an_invitation_works_once_and_not_when_revoked_or_expired(app, service, admin_client):
    link = create_invitation_link(admin_client)
    assert submit_join_form(app, link, "editor").status_code == 303
    assert submit_join_form(app, link, "second").status_code == 404

    link = create_invitation_link(admin_client)
    admin_client.post(f"/admin/people/invitations/{get_single_row_id(service, Invitation)}/revoke")
    assert submit_join_form(app, link, "revoked").status_code == 404

    link = create_invitation_link(admin_client)
    with service.write() as db:
        db.execute(update(Invitation).values(expires_at=get_utc_now() - timedelta(seconds=1)))
    assert submit_join_form(app, link, "expired").status_code == 404
    assert get_roles_by_name(service) == {"admin": "admin", "editor": "reviewer"}


@on_both_databases
def test_concurrent_requests_cannot_reuse_an_invitation_or_remove_the_last_admin(service):
    with service.write() as db:
        secret = create_invitation(db, Role.REVIEWER).removeprefix("/join/")
    joins = [
        lambda db, name=name: accept_invitation(db, secret, name, FAST_PASSWORD_HASH)
        for name in "ab"
    ]
    assert count_concurrent_successes(service, *joins) == 1
    admins = [create_test_user(service, f"admin {number}", Role.ADMIN) for number in range(4)]
    removals = [lambda db, admin=admin: remove_user(db, admin.id) for admin in admins]
    assert count_concurrent_successes(service, *removals) == 3


def test_invalid_name_or_password_is_explained_and_the_invitation_stays_valid(app, admin_client):
    link = create_invitation_link(admin_client)
    expected_errors = {
        "faqgen": "pass for the service",
        "F.A.Q. gen": "pass for the service",
        "ｆａｑｇｅｎ": "pass for the service",
        "API token": "pass for the service",
        "WordPress": "pass for the service",
        "fаqgen": "another alphabet",
        "ÁDMIN": "is taken",
        "admin (token: sync)": "letters and digits",
        "slack:U123": "letters and digits",
        "ad\u200bmin": "letters and digits",
        "a\0": "letters and digits",
        " ": "letters and digits",
    }
    for name, expected_error in expected_errors.items():
        assert expected_error in submit_join_form(app, link, name).text, name
    assert "too short" in submit_join_form(app, link, "editor", "short").text
    assert "too easy" in submit_join_form(app, link, "editor", "a" * 12).text
    assert "differ" in submit_join_form(app, link, "editor", confirmation=NEW_PASSWORD).text
    assert submit_join_form(app, link, "Редактор").status_code == 303
    assert create_signed_in_client(app, "редактор").get("/api/actor").text == "Редактор"


def test_secrets_are_not_stored_in_plain_text(app, service, admin_client):
    submit_join_form(app, create_invitation_link(admin_client), "editor", NEW_PASSWORD)
    with admin_client.session_transaction() as cookie:
        session = cookie["_user_id"]
    secrets = [
        NEW_PASSWORD,
        create_invitation_link(admin_client).rpartition("/")[2],
        create_api_token(admin_client),
        session,
    ]
    with service.read() as db:
        database_dump = str(
            [db.execute(table.select()).all() for table in Base.metadata.tables.values()]
        )
    pages = admin_client.get("/admin/account").text + admin_client.get("/admin/people").text
    assert not [secret for secret in secrets if secret in database_dump + pages]


def test_last_admin_is_protected_and_role_changes_apply_immediately(
    service, admin_client, reviewer_client
):
    admin_url = get_user_admin_url(service, "admin")
    reviewer_url = get_user_admin_url(service, "reviewer")
    assert admin_client.post(f"{admin_url}/remove").status_code == 409
    assert admin_client.post(f"{admin_url}/role", data={"role": "reviewer"}).status_code == 409
    assert admin_client.post(f"{reviewer_url}/role", data={"role": "owner"}).status_code == 400
    admin_client.post(f"{reviewer_url}/role", data={"role": "admin"})
    admin_client.post(f"{admin_url}/role", data={"role": "reviewer", "confirmed": "1"})
    assert reviewer_client.get("/admin/people").status_code == 200
    assert admin_client.get("/admin/people").status_code == 403


@on_both_databases
def test_removed_user_loses_all_credentials_and_the_name_stays_reserved(app, service, admin_client):
    create_test_user(service, "leaver", Role.ADMIN)
    removed_client = create_signed_in_client(app, "leaver")
    token, link = create_api_token(removed_client), create_invitation_link(removed_client, "admin")
    admin_client.post(f"{get_user_admin_url(service, 'leaver')}/remove")
    assert not is_signed_in(removed_client)
    assert request_with_token(app, token).status_code == 401
    assert submit_join_form(app, link, "back again").status_code == 404
    assert sign_in(app.test_client(), "leaver").status_code == 400
    assert (
        "removed person"
        in submit_join_form(app, create_invitation_link(admin_client), "leaver").text
    )


@on_both_databases
def test_a_password_change_ends_the_other_sessions(app, reviewer_client):
    other_client = create_signed_in_client(app, "reviewer")
    cloned_client = clone_session(reviewer_client, app)
    form = {"password": NEW_PASSWORD, "again": NEW_PASSWORD}
    response = reviewer_client.post("/admin/account/password", data=form | {"current": "wrong"})
    assert response.status_code == 400 and is_signed_in(other_client)
    reviewer_client.post("/admin/account/password", data=form | {"current": PASSWORD})
    assert not is_signed_in(other_client) and not is_signed_in(cloned_client)
    assert create_api_token(reviewer_client)  # the existing CSRF token is still valid
    assert sign_in(other_client, "reviewer").status_code == 400
    assert sign_in(other_client, "reviewer", NEW_PASSWORD).status_code == 303


def test_copied_cookie_is_invalid_after_its_session_ends(app, service, reviewer_client):
    cloned_client = clone_session(reviewer_client, app)
    other_client = create_signed_in_client(app, "reviewer")
    assert is_signed_in(cloned_client)
    reviewer_client.post("/sign-out")
    assert not is_signed_in(reviewer_client)
    assert not is_signed_in(cloned_client)
    assert is_signed_in(other_client)
    with service.write() as db:
        db.execute(update(UserSession).values(expires_at=get_utc_now()))
    assert not is_signed_in(other_client)


@on_both_databases
def test_session_is_valid_in_a_second_web_process(service, reviewer_client):
    assert (
        clone_session(reviewer_client, create_app(service)).get("/admin/account").status_code == 200
    )


@on_both_databases
def test_token_identifies_its_owner_and_only_the_owner_or_an_admin_can_revoke_it(
    app, service, admin_client, reviewer_client
):
    token = create_api_token(reviewer_client)
    assert request_with_token(app, token).text == "reviewer (token: sync)"
    assert reviewer_client.post("/admin/account/tokens", data={"name": "sync"}).status_code == 409
    revoke_url = f"/admin/account/tokens/{get_single_row_id(service, ApiToken)}/revoke"
    other_client = create_signed_in_client(app, create_test_user(service, "other").name)
    assert other_client.post(revoke_url).status_code == 404
    assert admin_client.post(revoke_url).status_code == 303
    assert request_with_token(app, token).status_code == 401

    token = create_api_token(reviewer_client)
    reviewer_client.post(f"/admin/account/tokens/{get_single_row_id(service, ApiToken)}/revoke")
    assert request_with_token(app, token).status_code == 401


def test_configured_token_has_its_own_actor_name_and_grants_only_api_access(app, api_client):
    assert api_client.get("/api/actor").text == "API token (FAQGEN_API_TOKEN)"
    assert api_client.get("/admin/account").status_code == 302
    for invalid_token in ("", "token-of-the-test", "tökén", "a=b"):
        assert request_with_token(app, invalid_token).status_code == 401


@pytest.mark.parametrize("environment", [{"FAQGEN_URL": "https://faq.example/"}])
def test_invitation_links_use_the_configured_url(app, admin_client):
    assert create_invitation_link(admin_client).startswith("https://faq.example/join/")
    link = CliRunner().invoke(main, ["users", "invite", "--admin"]).stdout.strip()
    assert (
        submit_join_form(app, link.removeprefix("https://faq.example"), "deputy").status_code == 303
    )
    assert CliRunner().invoke(main, ["users", "list"]).stdout == "admin\tadmin\ndeputy\tadmin\n"


def test_cli_password_reset_ends_sessions_and_clears_the_rate_limit(client, reviewer_client):
    def reset_password(name, password):
        return CliRunner().invoke(main, ["users", "reset-password", name], f"{password}\n" * 2)

    assert "Nobody is named" in reset_password("nobody", NEW_PASSWORD).stderr
    assert "too short" in reset_password("reviewer", "short").stderr
    assert [sign_in(client, "reviewer", "wrong").status_code for _ in range(11)][-1] == 429
    assert reset_password("reviewer", NEW_PASSWORD).exit_code == 0
    assert not is_signed_in(reviewer_client)
    assert sign_in(client, "reviewer", NEW_PASSWORD).status_code == 303
