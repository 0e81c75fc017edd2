"""Importing, merging and mining forum exports, through the API and the review pages."""

import io
import json
from pathlib import Path

import pytest
from lxml import html
from sqlalchemy import select

from pipeline.qa.types import TrustLevel
from plugin.access.policy import Viewer
from plugin.integrations.forums.serialization import deserialize_thread
from plugin.qa.answer_cache import build_query, load_answer
from plugin.store.forums import RawImport, StoredThread
from plugin.store.jobs import Job, QueueName
from plugin.store.questions import Query
from plugin.workers.executor import JobExecutor
from tests.forum import ANSWERED_QUESTIONS
from tests.service import on_both_databases

SITE_URL = "https://forum.example.org"
AUTHOR_NAME = "Zzyzxadmin"
EMAIL_ADDRESS = "helpdesk@example.org"
SECRET = "The vault code is kumquat."


def build_thread(key, answer=None, **overrides):
    question, default_answer = ANSWERED_QUESTIONS[key]
    reply = {
        "body": answer or default_answer,
        "created": "2024-03-05T10:00:00Z",
        "author": AUTHOR_NAME,
    }
    reply |= {"url": f"{SITE_URL}/t/{key}/2", "accepted": True, "score": 4}
    opening = {
        "id": key,
        "title": question,
        "body": f"Please write to {EMAIL_ADDRESS}, @{AUTHOR_NAME}.",
    }
    return opening | {"created": "2024-03-04T10:00:00Z", "answers": [reply]} | overrides


def build_export(*threads):
    return io.BytesIO("\n".join(map(json.dumps, threads)).encode()), "help desk.jsonl"


@pytest.fixture
def dump_stored_data(service, tmp_path):
    """Return a function that dumps the database files and the decompressed threads as text."""

    def dump_as_text():
        with service.read() as db:
            assert not db.scalars(select(RawImport)).all()
            threads = [
                deserialize_thread(blob)
                for blob in db.scalars(select(StoredThread.compressed_json))
            ]
        files = b"".join(path.read_bytes() for path in Path(tmp_path).glob("test.db*"))
        return files.decode("latin-1") + repr(threads)

    return dump_as_text


@pytest.fixture
def ask_question(service, answer_service):
    def get_answer_parts(question):
        query = build_query(question, Viewer("reviewer", is_reviewer=True), private=True)
        answer_service.answer_query(query)
        with service.read() as db:
            answer = load_answer(db, db.get_one(Query, query.id))
        return (*answer.parts, *answer.see_also)

    return get_answer_parts


@on_both_databases
def test_newer_export_extends_forum_and_preserves_reviews(
    api_client, reviewer_client, run_jobs, dump_stored_data, ask_question
):
    def get_faqs_by_thread():
        run_jobs()
        document = api_client.get(path).json
        assert document["status"] == "done", document["error"]
        for faq in document["faqs"]:
            text = api_client.get(f"{path}/versions/{faq['version']}").json["text"]
            assert all(
                text[citation["start"] : citation["end"]] == citation["quote"]
                for citation in faq["citations"]
            )
        by_thread = {faq["citations"][0]["url"].split("/")[-2]: faq for faq in document["faqs"]}
        assert len(by_thread) == len(document["faqs"])
        return by_thread

    private_thread = {
        "id": "vault",
        "title": "What is the vault code?",
        "answer": SECRET,
        "private": True,
    }
    first_export = build_export(
        *map(build_thread, ("vpn", "password", "printer", "backup")), private_thread
    )
    document_id = api_client.post("/api/v1/forums", data={"file": first_export, "count": 3}).json[
        "id"
    ]
    path = f"/api/v1/documents/{document_id}"
    assert api_client.get(f"{path}/report").status_code == 409
    assert len(get_faqs_by_thread()) == 3
    api_client.post(f"{path}/more", json={"count": 5})
    before = get_faqs_by_thread()
    assert set(before) == {"vpn", "password", "printer", "backup"}
    assert {faq["origin"] for faq in before.values()} == {"forum"}
    assert not any(
        secret in dump_stored_data() for secret in (AUTHOR_NAME, EMAIL_ADDRESS, "kumquat")
    )
    assert AUTHOR_NAME not in api_client.get(f"{path}/versions/1/file").text

    part = ask_question("For how many days are backups kept?")[0]
    assert part.source.url == part.citations[0].url == f"{SITE_URL}/t/backup/2"
    assert (str(part.source.date), part.source.trust_level) == ("2024-03-05", TrustLevel.CHAT)

    for key, status in (("vpn", "approved"), ("password", "approved"), ("printer", "rejected")):
        api_client.patch(f"/api/v1/faqs/{before[key]['id']}", json={"status": status})
    api_client.patch(f"/api/v1/faqs/{before['backup']['id']}", json={"answer": "For 90 days."})
    source = ask_question(ANSWERED_QUESTIONS["vpn"][0])[0].source
    assert (source.url, source.trust_level) == (f"{SITE_URL}/t/vpn/2", TrustLevel.REVIEWED)
    assert not any("Floor2" in part.text for part in ask_question(ANSWERED_QUESTIONS["printer"][0]))

    outvoted_thread = build_thread("vpn")
    outvoted_thread["answers"][0]["accepted"] = False
    competing_reply = {
        "body": "Use the VPN button in the browser portal, which needs no client at all."
    }
    outvoted_thread["answers"].append(
        competing_reply | {"score": 50, "accepted": True, "created": "2024-06-01"}
    )
    reworded_thread = build_thread(
        "printer", id="again", title="How can I add the office printer to my laptop?"
    )
    reworded_thread["answers"][0]["url"] = f"{SITE_URL}/t/again/2"
    edited_thread = build_thread("password", ANSWERED_QUESTIONS["password"][1].replace("15", "60"))
    newer_path = reviewer_client.post(
        "/admin/forums",
        data={
            "file": build_export(
                outvoted_thread, edited_thread, reworded_thread, build_thread("wifi")
            )
        },
    ).location
    run_jobs(queue_names=[QueueName.READ])
    assert "This looks like another export of" in reviewer_client.get(newer_path).text
    reviewer_client.post(f"{newer_path}/replace", data={"old": document_id})
    after = get_faqs_by_thread()
    assert {key: faq["status"] for key, faq in after.items()} == {
        **{"vpn": "approved", "password": "stale", "printer": "rejected"},
        **{"backup": "draft", "wifi": "draft"},
    }
    assert all(after[key]["id"] == faq["id"] for key, faq in before.items())
    assert after["backup"]["answer"] == "For 90 days." and after["printer"]["frequency"] == 1
    assert "60 minutes" in after["password"]["stale"]["proposal"]["answer"]
    api_client.post(f"{path}/regenerate")
    assert get_faqs_by_thread() == after
    assert "the same drafts" in api_client.get(path).json["warnings"][-1]
    for name in ("json", "markdown", "html", "csv"):
        assert f"{SITE_URL}/t/vpn/2" in api_client.get(f"{path}/export?format={name}").text

    page = f"/admin/documents/{document_id}"
    assert f'href="{SITE_URL}/t/vpn/2"' in reviewer_client.get(page).text
    report = html.fromstring(reviewer_client.get(f"{page}/report").text).find(".//main")
    assert not report.xpath(".//script | .//img | .//*[@style]")
    assert report.xpath(".//svg[@role='img']/rect")
    assert all(link.startswith(("#", "/admin", SITE_URL)) for link in report.xpath(".//a/@href"))
    topics = [
        report.get_element_by_id(anchor[1:])
        for anchor in report.xpath(".//*[@class='cloud']//@href")
    ]
    topic_links = " ".join(link for topic in topics for link in topic.xpath(".//@href"))
    assert after["wifi"]["id"] in topic_links and after["printer"]["id"] not in topic_links
    report_json = api_client.get(f"{path}/report").json["report"]
    assert report_json["threads"] == 6 and report_json["recurring"][0]["frequency"] == 2


def test_thread_marked_private_by_newer_export_stops_answering(
    api_client, reviewer_client, run_jobs, ask_question
):
    def upload_export(*threads, **form_fields):
        document_id = api_client.post(
            "/api/v1/forums", data={"file": build_export(*threads), **form_fields}
        ).json["id"]
        run_jobs()
        return document_id

    old_id = upload_export(*map(build_thread, ("vpn", "backup", "wifi")))
    upload_export(build_thread("backup", private=True), adds_to=old_id)
    new_id = upload_export(build_thread("vpn"), build_thread("wifi", deleted=True))
    reviewer_client.post(f"/admin/documents/{new_id}/replace", data={"old": old_id})
    run_jobs()
    (remaining_faq,) = api_client.get(f"/api/v1/documents/{old_id}").json["faqs"]
    assert "VPN" in remaining_faq["answer"]
    assert not any("90 days" in part.text for part in ask_question(ANSWERED_QUESTIONS["backup"][0]))


def test_merge_is_rejected_while_target_forum_is_being_mined(
    api_client, reviewer_client, service, run_jobs
):
    old_id = api_client.post(
        "/api/v1/forums", data={"file": build_export(build_thread("vpn"))}
    ).json["id"]
    run_jobs(queue_names=[QueueName.READ])
    new_id = api_client.post(
        "/api/v1/forums", data={"file": build_export(build_thread("vpn"), build_thread("wifi"))}
    ).json["id"]
    run_jobs(queue_names=[QueueName.READ])
    with service.read() as db:
        mining_job_id = db.scalar(select(Job.id).filter_by(document_id=old_id, kind="mine"))
    assert JobExecutor(service).claim_job(mining_job_id)
    page = reviewer_client.post(
        f"/admin/documents/{new_id}/replace", data={"old": old_id}, follow_redirects=True
    )
    assert "is being mined" in page.text
    assert api_client.get(f"/api/v1/documents/{new_id}").status_code == 200


def test_unreadable_export_is_deleted(api_client, reviewer_client, run_jobs, dump_stored_data):
    broken = io.BytesIO(json.dumps(build_thread("vpn")).encode() + b"\n{broken"), "forum.jsonl"
    document_id = api_client.post("/api/v1/forums", data={"file": broken}).json["id"]
    path = f"/api/v1/documents/{document_id}"
    run_jobs()
    assert api_client.get(path).json["error"].startswith("forum.jsonl ")
    assert AUTHOR_NAME not in dump_stored_data() and "VPN" not in dump_stored_data()
    api_client.post(f"{path}/retry")
    run_jobs()
    assert "Upload it again" in api_client.get(path).json["error"]
    form = {"file": build_export(build_thread("vpn")), "site_url": "javascript:alert(1)"}
    response = reviewer_client.post("/admin/forums", data=form, follow_redirects=True)
    assert "site address is invalid" in response.text


def test_export_of_different_forum_does_not_overwrite_threads(
    api_client, run_jobs, dump_stored_data
):
    original_threads = [
        build_thread(key, id=number) for number, key in enumerate(("vpn", "wifi", "backup"))
    ]
    foreign_threads = [
        original | {"title": "Who sells kumquats?", "created": "2020-01-01"}
        for original in original_threads
    ]
    document_id = api_client.post(
        "/api/v1/forums", data={"file": build_export(*original_threads)}
    ).json["id"]
    api_client.post(
        "/api/v1/forums", data={"file": build_export(*foreign_threads), "adds_to": document_id}
    )
    run_jobs()
    document = api_client.get(f"/api/v1/documents/{document_id}").json
    assert "another forum" in document["error"] and len(document["faqs"]) == 3
    assert "kumquats" not in dump_stored_data()


def test_forum_with_overlapping_ids_is_not_merged(api_client, run_jobs, dump_stored_data):
    def upload_forum(*keys):
        threads = [build_thread(key, id=number, body="") for number, key in enumerate(keys)]
        response = api_client.post("/api/v1/forums", data={"file": build_export(*threads)})
        run_jobs(queue_names=[QueueName.READ])
        return response.json["id"]

    old_id, new_id = upload_forum("vpn", "wifi"), upload_forum("vpn", "backup")
    assert api_client.get(f"/api/v1/documents/{new_id}").json["resembles"] is None
    response = api_client.post(f"/api/v1/documents/{old_id}/replace", json={"by": new_id})
    assert response.status_code == 409 and "day code" in dump_stored_data()


@pytest.mark.parametrize("is_merged", [False, True])
def test_private_thread_stops_answering_before_mining(
    api_client, run_jobs, ask_question, is_merged
):
    export = build_export(build_thread("vpn"), build_thread("backup"))
    old_id = api_client.post("/api/v1/forums", data={"file": export}).json["id"]
    run_jobs()
    path = f"/api/v1/documents/{old_id}"
    for faq in api_client.get(path).json["faqs"]:
        api_client.patch(f"/api/v1/faqs/{faq['id']}", json={"status": "approved"})

    form = {"file": build_export(build_thread("vpn"), build_thread("backup", private=True))}
    form |= {} if is_merged else {"adds_to": old_id}
    new_id = api_client.post("/api/v1/forums", data=form).json["id"]
    run_jobs(queue_names=[QueueName.READ])
    if is_merged:
        api_client.post(f"{path}/replace", json={"by": new_id})
        run_jobs(queue_names=[QueueName.READ])
    assert not any("90 days" in part.text for part in ask_question(ANSWERED_QUESTIONS["backup"][0]))
    exported_text = api_client.get(f"{path}/export?format=text").text
    assert "VPN" in exported_text and "90 days" not in exported_text


@pytest.mark.parametrize("widen", [False, True])
def test_adding_threads_narrows_the_forum_to_the_upload_audience(
    api_client, client, reviewer_client, run_jobs, widen
):
    def upload_forum(*keys):
        export = build_export(*map(build_thread, keys))
        response = api_client.post("/api/v1/forums", data={"file": export})
        run_jobs()
        return response.json["id"]

    old_id, new_id = upload_forum("vpn"), upload_forum("vpn", "wifi")
    path = f"/api/v1/documents/{old_id}"
    settings = {"audience": "organisation", "public_page": True}
    public_url = api_client.patch(path, json=settings).json["public_url"]
    page_url = f"/admin/documents/{new_id}"
    assert "Add them" in reviewer_client.get(page_url).text
    reviewer_client.post(f"{page_url}/replace", data={"old": old_id, "widen": "1" * widen})
    assert api_client.get(f"/api/v1/documents/{new_id}").status_code == 404
    actual = api_client.get(path).json["audience"], client.get(public_url).status_code
    assert actual == (("organisation", 200) if widen else ("owner", 404))
