"""The upgrade repairs edited entries, and updates the outputs that the previous release posted."""

from sqlalchemy import select, text
from sqlalchemy.orm import Session

from connectors.slack.schemas import SlackRequest
from plugin.jobs.kinds import DeliverJob, SlackRequestJob
from plugin.store.deliveries import Delivery
from plugin.store.engine import migrate_database
from plugin.store.entries import Entry
from plugin.store.jobs import Job, JobStatus
from plugin.store.questions import Query
from plugin.store.slack import PostedAnswer
from tests.plugin.store.test_upgrade import install_release_database, open_engine
from tests.service import on_both_databases


@on_both_databases
def test_upgrade_reposts_edited_entries_without_their_removed_text(database_url):
    with open_engine(database_url) as engine:
        install_release_database(engine)
        with engine.begin() as connection:
            connection.execute(text("UPDATE faqs SET answer = '\u202eAsk Zoltan.'"))
            connection.execute(text("DELETE FROM jobs"))
        migrate_database(engine)
        with Session(engine) as db:
            for faq in map(Entry.to_faq, db.scalars(select(Entry))):
                assert faq.answer == "Ask Zoltan."
                assert all(citation.quote.lower() in ("", "ask") for citation in faq.citations)
            jobs = db.scalars(select(Job).filter_by(kind="deliver", status=JobStatus.QUEUED)).all()
            specs = [DeliverJob.from_payload(job.payload) for job in jobs]
            assert [spec.lock_key for spec in specs] == [job.lock_key for job in jobs]
            deliveries = [db.get_one(Delivery, spec.delivery_id) for spec in specs]
            platforms = {delivery.platform for delivery in deliveries if delivery.document_id}
            assert platforms >= {"confluence", "slack"}


@on_both_databases
def test_upgrade_updates_every_collection_and_every_slack_answer_with_a_source(database_url):
    with open_engine(database_url) as engine:
        install_release_database(engine)
        with engine.begin() as connection:
            connection.execute(text("DELETE FROM jobs"))
        migrate_database(engine)
        with Session(engine) as db:
            delivery_ids = db.scalars(
                select(Delivery.id).where(Delivery.collection_id.is_not(None))
            )
            answers = db.scalars(select(PostedAnswer).join(Query).where(Query.parts.any()))
            expected = {DeliverJob(delivery_id) for delivery_id in delivery_ids} | {
                SlackRequestJob(SlackRequest("show_answer", answer.id, posted_answer_id=answer.id))
                for answer in answers
            }
            spec_classes = {"deliver": DeliverJob, "slack": SlackRequestJob}
            assert {spec.kind for spec in expected} == spec_classes.keys()
            assert {
                job.lock_key: spec_classes[job.kind].from_payload(job.payload)
                for job in db.scalars(select(Job))
            } == {spec.lock_key: spec for spec in expected}
