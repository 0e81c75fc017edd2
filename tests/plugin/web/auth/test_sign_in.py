"""Tests of the redirect after sign-in, and of the rate limits on failed sign-ins."""

from dataclasses import replace

from werkzeug.security import generate_password_hash

from plugin.accounts.users import set_password
from plugin.service import create_redis_client
from plugin.web.app import create_app
from tests.web import PASSWORD, create_test_user, sign_in


def test_sign_in_redirects_to_the_requested_page_and_never_to_another_site(app, service, client):
    create_test_user(service, "reviewer")
    sign_in_url = client.get("/admin/history?page=2").location
    assert sign_in(client, "reviewer", path=sign_in_url).location == "/admin/history?page=2"
    for external_url in (
        "https://a.example",
        "//a.example",
        "/\\a.example",
        "/\t/a.example",
        "data:,",
    ):
        assert client.get("/sign-in", query_string={"next": external_url}).location == "/admin"


def create_client_at_ip(app, host_number):
    client = app.test_client()
    client.environ_base["REMOTE_ADDR"] = f"192.0.2.{host_number}"
    return client


def test_failed_sign_ins_per_account_are_limited_across_ips_and_processes(app, service):
    create_test_user(service, "reviewer")
    create_test_user(service, "other")
    for number in range(10):
        assert sign_in(create_client_at_ip(app, number), "Reviewer", "wrong").status_code == 400
    second_app = create_app(service)
    assert sign_in(create_client_at_ip(second_app, 99), "reviewer").status_code == 429
    assert sign_in(create_client_at_ip(second_app, 1), "other").status_code == 303


def test_rate_limit_per_ip_counts_only_failed_sign_ins(app, service):
    for number in range(6):
        create_test_user(service, f"reviewer {number}")
    for _ in range(12):
        assert sign_in(create_client_at_ip(app, 1), "reviewer 5").status_code == 303
    for number in range(30):
        assert (
            sign_in(create_client_at_ip(app, 1), f"reviewer {number % 5}", "wrong").status_code
            == 400
        )
    assert sign_in(create_client_at_ip(app, 1), "reviewer 5").status_code == 429
    assert sign_in(create_client_at_ip(app, 2), "reviewer 5").status_code == 303


def test_failed_sign_ins_elsewhere_do_not_lock_out_a_known_device(app, service):
    def repeat_sign_in(browser, count, name="reviewer", password="wrong"):
        return [sign_in(browser, name, password).status_code for _ in range(count)]

    def get_sign_in_status(browser, name="reviewer"):
        status = sign_in(browser, name).status_code
        browser.delete_cookie("faqgen_session")
        return status

    user, *other_users = (
        create_test_user(service, name) for name in ("reviewer", "second", "third")
    )
    laptop, phone, colleague = (create_client_at_ip(app, 1) for _ in range(3))
    assert (
        get_sign_in_status(laptop)
        == get_sign_in_status(phone)
        == get_sign_in_status(colleague, "second")
        == 303
    )
    for account in (user, *other_users):  # this also exhausts the limit of the IP address
        assert repeat_sign_in(create_client_at_ip(app, 1), 11, account.name) == [400] * 10 + [429]
    assert get_sign_in_status(laptop) == 303
    colleague_cookie = colleague.get_cookie(f"faqgen_browser_{other_users[0].id}").value
    colleague.set_cookie(f"faqgen_browser_{user.id}", colleague_cookie)
    assert get_sign_in_status(colleague) == get_sign_in_status(create_client_at_ip(app, 2)) == 429

    assert repeat_sign_in(phone, 11) == [400] * 10 + [429]
    assert get_sign_in_status(laptop) == 303
    with service.write() as db:
        set_password(db, user.id, generate_password_hash(PASSWORD, "pbkdf2:sha256:1"))
    assert get_sign_in_status(laptop) == 429  # a new password invalidates every device cookie


def test_sign_in_and_rate_limit_work_without_redis(service, tmp_path):
    app = create_app(replace(service, redis=create_redis_client(f"unix://{tmp_path}/absent.sock")))
    create_test_user(service, "reviewer")
    client = app.test_client()
    assert sign_in(client, "reviewer").status_code == 303
    assert "Not answering" in client.get("/admin/status").text
    statuses = [sign_in(app.test_client(), "reviewer", "wrong").status_code for _ in range(11)]
    assert statuses == [400] * 10 + [429]
