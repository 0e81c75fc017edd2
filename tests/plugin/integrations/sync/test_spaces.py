"""Opening a wiki space to the organisation, and closing it."""

from connectors.pages import Gone
from plugin.store.jobs import QueueName
from tests.service import on_both_databases

PAGE = "<p>Parking permits cost $40 a month.</p>"


@on_both_databases
def test_opening_space_widens_audience_of_existing_and_future_pages(
    wiki, run_sync, load_page_document, api_client, reviewer_client
):
    def get_audiences(*source_ids):
        return [load_page_document(source_id).audience for source_id in source_ids]

    for page_id, space in (("1", "HR"), ("hidden", "HR"), ("other", "BOARD")):
        wiki.save_page(page_id, PAGE, space=space)
    wiki.save_page("public", PAGE, space="HR", public=True)
    wiki.attach_files("1", {"a.md": b"Words."})
    run_sync([QueueName.QUICK])
    assert get_audiences("1", "1#a.md", "public") == ["owner", "owner", "public"]
    wiki.save_page("hidden", PAGE, space="HR")
    wiki.states["hidden"] = Gone("was restricted")
    run_sync([QueueName.QUICK])

    _, space = api_client.get("/api/v1/spaces").json["spaces"]
    opened = api_client.patch(f"/api/v1/spaces/{space['id']}", json={"open": True}).json
    assert (opened["key"], opened["pages"], opened["open_pages"]) == ("HR", 2, 2)
    assert get_audiences("1", "1#a.md", "public") == ["organisation", "organisation", "public"]
    assert get_audiences("hidden", "other") == ["owner", "owner"]
    assert "opened the space HR to the organisation" in reviewer_client.get("/admin/history").text

    api_client.patch(f"/api/v1/documents/{load_page_document('1').id}", json={"audience": "owner"})
    wiki.save_page("1", PAGE + PAGE, space="HR")
    wiki.attach_files("1", {"a.md": b"Words.", "b.md": b"More words."})
    wiki.save_page("later", PAGE, space="HR")
    wiki.save_page("moved", PAGE, space="HR")
    wiki.save_page("hidden", PAGE, space="HR")
    run_sync([QueueName.QUICK])
    assert get_audiences("1", "1#a.md", "1#b.md") == ["owner"] * 3
    assert get_audiences("later", "moved", "hidden") == ["organisation"] * 3
    wiki.save_page("moved", PAGE, space="BOARD")
    run_sync([QueueName.QUICK])
    assert get_audiences("moved") == ["owner"]

    page = reviewer_client.post(f"/admin/spaces/{space['id']}", follow_redirects=True)
    assert "Closed 2 documents" in page.text and "Closed by reviewer" in page.text
    assert get_audiences("1#a.md", "later", "hidden", "public") == ["owner"] * 3 + ["public"]
