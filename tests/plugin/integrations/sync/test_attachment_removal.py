"""A sync detects a removed attachment, although the removal does not change the page's etag."""

from plugin.store.jobs import QueueName


def test_next_sync_withdraws_an_attachment_of_a_page_without_an_faq(
    wiki, run_sync, load_page_document
):
    wiki.save_page("1", "<p>See the attachment.</p>")
    wiki.attach_files("1", {"salaries.txt": b"The director earns $90,000 a year."})
    run_sync([QueueName.QUICK])
    wiki.attach_files("1", {})
    run_sync([QueueName.QUICK])
    assert load_page_document("1#salaries.txt").withdrawn
