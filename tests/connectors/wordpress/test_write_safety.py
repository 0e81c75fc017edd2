"""A write keeps the author's text with the current plugin, with an older one, and without any."""

import re

import pytest

from connectors.contract import PlatformError

CONTENT = '<!-- wp:paragraph {"dropCap": true} --><p>Our words.</p><!-- /wp:paragraph -->'


def install_first_plugin_version(site):
    """Simulate plugin version 0.1, which has no stored content field and no version route."""
    source = re.sub(r"add_action\(.*register_content_field.*\n", "", site.plugin_path.read_text())
    site.plugin_path.unlink()  # PHP's opcache detects a change by the modification time only
    site.plugin_path.with_name("faqgen-0.1.php").write_text(source.replace("'/version'", "'/none'"))


@pytest.fixture
def old_plugin(site):
    install_first_plugin_version(site)
    yield
    site.plugin_path.with_name("faqgen-0.1.php").unlink()


def test_post_is_written_although_the_api_adds_a_hooked_block(site, create_outbox_row):
    post = site.publish_post(CONTENT)
    target = create_outbox_row(post)
    site.configure(hooked_block=True)
    target.publish_answers("Lunch is at noon.")
    assert "noon" in post.get_faq_text()
    target.publish_answers()
    site.configure(hooked_block=False)
    assert post.get_raw_content() == CONTENT


def test_stored_text_is_not_served_to_visitors(site):
    post = site.publish_post(CONTENT, password="secret")
    for context in ("view", "embed", "edit"):
        params = {"context": context, "_fields": "id,faqgen_content"}
        assert "Our words" not in site.send_request("GET", post.route, user=None, **params).text


def test_old_plugin_loses_nothing_and_asks_for_an_update(
    site, old_plugin, create_outbox_row, create_connector
):
    assert "outdated faqgen plugin" in create_connector().check()
    post = site.publish_post(CONTENT)
    target = create_outbox_row(post)
    target.publish_answers("Lunch is at noon.")
    content = post.get_raw_content()
    site.configure(hooked_block=True)
    with pytest.raises(PlatformError, match=r"Replace faqgen\.php") as error:
        target.publish_answers("Lunch is at one.")
    site.configure(hooked_block=False)
    assert error.value.permanent and post.get_raw_content() == content
    assert content.startswith(CONTENT) and "noon" in content


@pytest.mark.parametrize("revision_limit", [0, 1])
def test_without_the_plugin_nothing_is_written_unless_revisions_are_kept(
    site, create_outbox_row, revision_limit
):
    site.plugin_path.unlink()
    site.configure(revisions=revision_limit)
    post = site.publish_post(CONTENT)
    with pytest.raises(PlatformError, match="could be lost"):
        create_outbox_row(post).publish_answers("Lunch is at noon.")
    assert (post.get_raw_content(), site.count_log_records("writes")) == (CONTENT, 0)


def test_without_the_plugin_an_autosave_postpones_the_write(site, create_outbox_row):
    site.plugin_path.unlink()
    post = site.publish_post(CONTENT)
    target = create_outbox_row(post)
    site.call_api("POST", f"{post.route}/autosaves", {"content": "Newer words."})
    with pytest.raises(PlatformError, match="unsaved changes"):
        target.publish_answers("Lunch is at noon.")
    post.save(content="Newer words.")
    target.publish_answers("Lunch is at noon.")
    assert "noon" in post.get_faq_text()
