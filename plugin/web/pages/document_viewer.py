"""The review page's document viewer: lazily loaded pages, page images and the original file."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import groupby
from threading import BoundedSemaphore, Thread

from flask import render_template
from sqlalchemy import Engine
from sqlalchemy.orm import Session
from werkzeug import Response

from pipeline.document import Block, Document, Mark, Sentence, Sheet
from pipeline.readers.errors import UnreadableDocument
from pipeline.readers.picture import PICTURE_MEDIA_TYPE, page_picture
from plugin.access.policy import get_reviewable_document
from plugin.errors import ConflictError, NotFoundError
from plugin.store.documents import DocumentVersion, load_parsed_document
from plugin.web.context import get_current_service
from plugin.web.pages.routing import DOCUMENT_RULE, blueprint, send_attachment

VERSION_RULE = f"{DOCUMENT_RULE}/versions/<id:version_id>"
CHARACTERS_PER_PAGE = 6_000
CACHE_CLEAR_INTERVAL_SECONDS = 60
IMAGE_MAX_AGE_SECONDS = 24 * 3600
RENDER_SEMAPHORE = BoundedSemaphore(2)  # each page image is rendered in its own process


@dataclass(frozen=True)
class ViewerPage:
    """A page of a PDF, or a group of consecutive blocks if the format has no pages."""

    number: int
    blocks: list[Block]
    geometry: Sheet | None = None
    bounding_boxes: tuple[Mark, ...] = ()


@dataclass(frozen=True)
class PagedDocument:
    parsed_document: Document
    pages: list[ViewerPage]
    sentence_end_by_start: dict[int, int]


@lru_cache(maxsize=4)
def load_paged_document(engine: Engine, version_id: str) -> PagedDocument:
    """Return the pages of a parsed version. Caching is safe because it never changes."""
    start_cache_cleaner()
    with Session(engine) as db:
        parsed_document = load_parsed_document(db.get_one(DocumentVersion, version_id))
    sentence_end_by_start = {
        sentence.start: sentence.end
        for block in parsed_document.blocks
        for sentence in block.sentences
    }
    paginate = paginate_pdf if parsed_document.sheets else paginate_by_length
    return PagedDocument(parsed_document, paginate(parsed_document), sentence_end_by_start)


@cache
def start_cache_cleaner() -> None:
    """Start one thread per process that periodically clears the cache of `load_paged_document`.

    This removes deleted text from memory even if another process deleted the document and no
    further request arrives.
    """

    def clear_periodically() -> None:
        while True:
            time.sleep(CACHE_CLEAR_INTERVAL_SECONDS)
            load_paged_document.cache_clear()

    Thread(target=clear_periodically, name="viewer-cache-cleaner", daemon=True).start()


def paginate_pdf(parsed_document: Document) -> list[ViewerPage]:
    blocks_by_page = group_blocks_by_page(parsed_document, lambda _, sentence: sentence.page or 1)
    boxes_by_page = defaultdict(list)
    for box in parsed_document.marks:
        boxes_by_page[box.page].append(box)
    return [
        ViewerPage(number, blocks_by_page[number], geometry, tuple(boxes_by_page[number]))
        for number, geometry in enumerate(parsed_document.sheets, 1)
    ]


def paginate_by_length(parsed_document: Document) -> list[ViewerPage]:
    """Split a document into pages of about `CHARACTERS_PER_PAGE`, dividing only longer blocks."""

    def get_page_index(block: Block, sentence: Sentence) -> int:
        return (
            block.start // CHARACTERS_PER_PAGE
            + (sentence.start - block.start) // CHARACTERS_PER_PAGE
        )

    blocks_by_page = group_blocks_by_page(parsed_document, get_page_index)
    return [ViewerPage(number, blocks) for number, blocks in enumerate(blocks_by_page.values(), 1)]


def group_blocks_by_page(
    parsed_document: Document, get_page_key: Callable[[Block, Sentence], int]
) -> dict[int, list[Block]]:
    """Group blocks by `get_page_key`. A block that spans pages keeps its marker on the first."""
    blocks_by_page = defaultdict(list)
    for block in parsed_document.blocks:
        marker = block.marker
        for page_key, sentences in groupby(block.sentences, partial(get_page_key, block)):
            blocks_by_page[page_key].append(
                replace(block, sentences=tuple(sentences), marker=marker)
            )
            marker = ""
    return blocks_by_page


@blueprint.get(f"{VERSION_RULE}/leaves/<int:number>")
def show_viewer_page(document_id: str, version_id: str, number: int) -> str:
    with get_current_service().read() as db:
        version = get_document_version(db, document_id, version_id)
        page = get_viewer_page(version, number)
        paged_document = load_paged_document(get_current_service().engine, version_id)
        return render_template(
            "document_viewer/page.html", version=version, page=page, paged_document=paged_document
        )


@blueprint.get(f"{VERSION_RULE}/pictures/<int:number>")
def send_page_image(document_id: str, version_id: str, number: int) -> Response:
    with RENDER_SEMAPHORE:
        response = Response(
            render_page_image(document_id, version_id, number), mimetype=PICTURE_MEDIA_TYPE
        )
    response.cache_control.private = True
    response.cache_control.max_age = IMAGE_MAX_AGE_SECONDS
    return response


def render_page_image(document_id: str, version_id: str, number: int) -> bytes:
    with get_current_service().read() as db:
        version = get_document_version(db, document_id, version_id)
        geometry = get_viewer_page(version, number).geometry
        if geometry is None:
            raise NotFoundError("Only a PDF has pictures of its pages.")
        data = version.file
    try:
        return page_picture(data, number, geometry)
    except UnreadableDocument as error:
        raise ConflictError(f"The file {error.reason}") from error


@blueprint.get(f"{VERSION_RULE}/file")
def download_original(document_id: str, version_id: str) -> Response:
    with get_current_service().read() as db:
        version = get_document_version(db, document_id, version_id)
        return send_attachment(version.file, version.file_name, "application/octet-stream")


def get_document_version(db: Session, document_id: str, version_id: str) -> DocumentVersion:
    document = get_reviewable_document(db, document_id)
    version = db.get(DocumentVersion, version_id)
    if version is None or version.document_id != document.id:
        raise NotFoundError("The document has no such version.")
    return version


def get_viewer_page(version: DocumentVersion, number: int) -> ViewerPage:
    pages = (
        []
        if version.word_count is None
        else load_paged_document(get_current_service().engine, version.id).pages
    )
    if not 1 <= number <= len(pages):
        raise NotFoundError("The document has no such page.")
    return pages[number - 1]
