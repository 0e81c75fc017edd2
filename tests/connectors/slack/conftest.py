import io

import pytest
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Paragraph, SimpleDocTemplate
from sqlalchemy import delete, select

from plugin.integrations.slack.visibility import schedule_visibility_recheck
from plugin.store.documents import StoredDocument
from plugin.store.jobs import PeriodicTask
from tests.connectors.slack.mock_user import SlackUser, sign_payload
from tests.connectors.slack.mock_workspace import (
    COLLEAGUE,
    GUEST,
    OUTSIDER,
    REQUESTER,
    serve_mock_workspace,
)
from tests.service import POLICY


@pytest.fixture
def slack():
    with serve_mock_workspace() as slack:
        yield slack


@pytest.fixture
def environment(slack):
    return slack.environment


@pytest.fixture
def post_payload(client):
    """A function that signs a payload and posts it to the Slack events route."""

    def post_signed_payload(payload, headers=None, **signing):
        body, signature = sign_payload(payload, **signing)
        return client.post("/slack/events", data=body, headers=signature | (headers or {}))

    return post_signed_payload


@pytest.fixture
def send_and_process(post_payload, run_jobs):
    """A function that posts a payload and then runs all resulting jobs."""

    def post_and_run_jobs(payload):
        response = post_payload(payload)
        assert response.status_code == 200
        run_jobs()
        return response

    return post_and_run_jobs


def define_user_fixture(user):
    return pytest.fixture(lambda slack, send_and_process: SlackUser(slack, user, send_and_process))


requester, colleague, outsider, guest = map(
    define_user_fixture, (REQUESTER, COLLEAGUE, OUTSIDER, GUEST)
)


@pytest.fixture
def find_document(service, load_document):
    def load_by_file_id(file_id):
        with service.read() as db:
            document_id = db.scalar(
                select(StoredDocument.id).filter_by(source="slack", source_id=file_id)
            )
        return document_id and load_document(document_id)

    return load_by_file_id


@pytest.fixture
def run_visibility_check(service, run_jobs):
    """A function that runs the periodic check of file visibility immediately."""

    def run_check():
        with service.write() as db:
            db.execute(delete(PeriodicTask))
        schedule_visibility_recheck(service)
        run_jobs()

    return run_check


@pytest.fixture(scope="session")
def build_pdf():
    def render_pdf(text=POLICY, **options):
        styles, file = getSampleStyleSheet(), io.BytesIO()
        style_by_level = {0: "BodyText", 1: "Title", 2: "Heading2"}
        lines = filter(None, text.splitlines())
        paragraphs = [
            Paragraph(line.lstrip("# "), styles[style_by_level[line.count("#")]]) for line in lines
        ]
        SimpleDocTemplate(file, title="Staff policy", **options).build(paragraphs)
        return file.getvalue()

    return render_pdf
