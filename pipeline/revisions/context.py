"""Compares the text that governs the same sentences in two versions of a document."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.faq import Citation
from pipeline.passage import Passage
from pipeline.revisions.version_index import VersionIndex, fold_heading, fold_text
from pipeline.segmentation.answers import HEADING_SEPARATOR, CitedAnswer, format_answer
from pipeline.segmentation.context import ContextItem, ContextKind, find_context

_HEADING_KINDS = (ContextKind.TITLE, ContextKind.HEADING)
# Whether such a sentence limits the text below it is for the models to decide.
_UNCERTAIN_KINDS = (ContextKind.OPENING, ContextKind.PAGE_OPENING)
_NUMBER = re.compile(r"\d[\d./-]*")


@dataclass(frozen=True)
class ContextDiff:
    """A changed item is in both fields. Renumbering, case and spacing are not changes."""

    removed: tuple[ContextItem, ...]
    added: tuple[ContextItem, ...]

    @property
    def has_heading_change(self) -> bool:
        return any(item.kind is ContextKind.HEADING for item in (*self.removed, *self.added))

    @property
    def has_title_change(self) -> bool:
        """Whether the document has a new title, other than by its year or version number."""
        old_titles, new_titles = (
            {_NUMBER.sub("", _build_key(item)) for item in items if item.kind is ContextKind.TITLE}
            for items in (self.removed, self.added)
        )
        return bool(new_titles - old_titles)

    @property
    def has_note_change(self) -> bool:
        """Whether a notice, label, lead-in, caption, note or footnote changed."""
        return any(
            item.kind not in (*_HEADING_KINDS, *_UNCERTAIN_KINDS)
            for item in (*self.removed, *self.added)
        )


def diff_context(
    old: VersionIndex, old_passage: Passage, new: VersionIndex, new_passage: Passage
) -> ContextDiff:
    """Return how the context of `old_passage` differs from that of `new_passage`.

    If `old` was stored without context markup, text that both versions have is not a change: the
    difference may lie in how the file was read.
    """
    old_items = find_context(old.structure, old_passage)
    new_items = find_context(new.structure, new_passage)

    def list_unmatched(
        items: list[ContextItem], other_items: list[ContextItem], other: VersionIndex
    ) -> tuple[ContextItem, ...]:
        other_keys = set(map(_build_key, other_items))
        return tuple(
            item
            for item in items
            if _build_key(item) not in other_keys
            and (old.document.has_context_markup or not _is_reading_change(item, other))
        )

    return ContextDiff(
        list_unmatched(old_items, new_items, new), list_unmatched(new_items, old_items, old)
    )


def _build_key(item: ContextItem) -> str:
    if item.kind in _HEADING_KINDS:
        return fold_heading(item.text)
    return fold_text(item.metadata_text or "".join(s.text for s in item.passage.sentences))


def _is_reading_change(item: ContextItem, other: VersionIndex) -> bool:
    if item.kind is ContextKind.CALLOUT_LABEL:
        return True
    return item.kind not in _HEADING_KINDS and _build_key(item) in other.folded_stream


def restore_answer(
    version: VersionIndex, text: str, citations: Sequence[Citation]
) -> tuple[Passage, list[ContextItem]]:
    """Return the body of a stored answer with `text` and `citations`, and the context it shows."""
    body_ends = (citation.end for citation in citations if not citation.is_context)
    body = version.build_passage(version.get_indices(body_ends))

    def is_shown(item: ContextItem) -> bool:
        if not item.metadata_text:
            return any(
                citation.is_context and any(map(citation.overlaps, item.passage.citations))
                for citation in citations
            )
        prefixes = (f"{item.text}:", f"{item.text}{HEADING_SEPARATOR}")
        return item.text not in body.text and any(
            line == item.text or line.startswith(prefixes) for line in text.splitlines()
        )

    return body, list(filter(is_shown, find_context(version.structure, body)))


def move_answer(
    old: VersionIndex,
    old_body: Passage,
    shown_context: Sequence[ContextItem],
    new: VersionIndex,
    new_body: Passage,
) -> CitedAnswer | None:
    """Return `new_body` with the items that correspond to `shown_context` of `old_body`.

    A renamed heading is replaced. Return None if any other shown item was changed or removed.
    """
    if not shown_context:
        return CitedAnswer.from_passage(new_body)
    shown_keys = set(map(_build_key, shown_context))
    diff = diff_context(old, old_body, new, new_body)
    if lost_items := [item for item in diff.removed if item in shown_context]:
        if any(item.kind not in _HEADING_KINDS for item in lost_items):
            return None
        lost_kinds = {item.kind for item in lost_items}
        shown_keys.update(_build_key(item) for item in diff.added if item.kind in lost_kinds)
    items = find_context(new.structure, new_body)
    return format_answer(
        new.structure, new_body, [item for item in items if _build_key(item) in shown_keys]
    )
