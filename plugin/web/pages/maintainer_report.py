"""The maintainer report page of a mined forum or channel."""

from flask import render_template, url_for
from markupsafe import Markup
from werkzeug import Response

from pipeline.exporters.mining_report import (
    ReportEntry,
    read_report_stylesheet,
    render_mining_report,
)
from plugin.access.policy import get_reviewable_document
from plugin.integrations.forums.report import load_maintainer_report
from plugin.store.entries import Entry, EntryStatus
from plugin.store.queries import list_entries
from plugin.web.context import get_current_service
from plugin.web.pages.routing import (
    DOCUMENT_RULE,
    blueprint,
)


@blueprint.get(f"{DOCUMENT_RULE}/report")
def show_maintainer_report(document_id: str) -> str:
    with get_current_service().read() as db:
        document = get_reviewable_document(db, document_id)
        entries = [
            build_report_entry(entry)
            for entry in list_entries(db, document.id)
            if entry.status is not EntryStatus.REJECTED
        ]
        body = Markup(render_mining_report(load_maintainer_report(db, document), entries))
        return render_template("documents/maintainer_report.html", document=document, body=body)


def build_report_entry(entry: Entry) -> ReportEntry:
    review_url = url_for("pages.show_review", document_id=entry.document_id, entry=entry.id)
    return ReportEntry(entry.question, entry.topic, entry.threads, f"{review_url}#entry-{entry.id}")


@blueprint.get("/admin/report.css")
def send_report_stylesheet() -> Response:
    """Serve the report's CSS as a file, because the Content Security Policy forbids inline CSS."""
    return Response(read_report_stylesheet(), mimetype="text/css")
