"""Form handlers that retry a delivery or dismiss a manual edit."""

from flask import flash, redirect, url_for
from werkzeug import Response

from plugin.publishing.actions import dismiss_manual_edit, retry_delivery
from plugin.store.base import get_utc_now
from plugin.web.context import get_current_actor, get_current_service
from plugin.web.pages.collections import COLLECTION_RULE, redirect_to_collection
from plugin.web.pages.routing import (
    DOCUMENT_RULE,
    blueprint,
    flash_request_errors,
    redirect_to_review,
)
from plugin.web.pages.template_filters import format_duration


@blueprint.post("/admin/deliveries/<id:delivery_id>/retry")
@blueprint.post(f"{DOCUMENT_RULE}/deliveries/<id:delivery_id>/retry")
@blueprint.post(f"{COLLECTION_RULE}/deliveries/<id:delivery_id>/retry")
def submit_delivery_retry(
    delivery_id: str, document_id: str = "", collection_id: str = ""
) -> Response:
    with flash_request_errors():
        with get_current_service().write() as db:
            not_before = retry_delivery(db, delivery_id).not_before
        wait_seconds = (not_before - get_utc_now()).total_seconds() if not_before else 0
        if wait_seconds > 0:
            delay = format_duration(wait_seconds)
            flash(f"Trying again in {delay}, since the platform asked us to wait.", "notice")
        else:
            flash("Trying again.", "notice")
    return redirect_to_origin(document_id, collection_id)


@blueprint.post(f"{DOCUMENT_RULE}/hand-edits/<id:edit_id>/dismiss")
@blueprint.post(f"{COLLECTION_RULE}/hand-edits/<id:edit_id>/dismiss")
def submit_manual_edit_dismissal(
    edit_id: str, document_id: str = "", collection_id: str = ""
) -> Response:
    with flash_request_errors(), get_current_service().write() as db:
        dismiss_manual_edit(db, edit_id, get_current_actor())
    return redirect_to_origin(document_id, collection_id)


def redirect_to_origin(document_id: str, collection_id: str) -> Response:
    """Redirect to the page that showed the form: a document, a collection or the status page."""
    if document_id:
        return redirect_to_review(document_id)
    if collection_id:
        return redirect_to_collection(collection_id)
    return redirect(url_for("monitoring.show_status"), 303)
