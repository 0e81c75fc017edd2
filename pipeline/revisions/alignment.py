"""Determines, without a model, how an entry's sentences and their context have changed."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from pipeline.document import RangeKind
from pipeline.lang.en.tokens import compute_dice_coefficient, extract_stems, is_rewording
from pipeline.passage import Passage
from pipeline.revisions.changes import TextChange, list_changes
from pipeline.revisions.context import diff_context
from pipeline.revisions.version_index import VersionIndex, extract_unit_symbols, group_consecutive

MIN_REPLACEMENT_SIMILARITY = 0.3
SAME_SECTION_BONUS = 0.15
CONTEXT_RADIUS = 30  # sentences on either side of the cited ones


class ChangeType(StrEnum):
    KEPT = "kept"
    CHANGED = "changed"
    VANISHED = "vanished"
    # In all the remaining cases the cited sentences are unchanged.
    GAINED = "gained"  # their paragraph or list has a new sentence
    HEADING_CHANGED = "reframed"  # a heading above them or the title changed
    CONTEXT_CHANGED = "context"  # a notice, label, lead-in or footnote that governs them changed
    # These three come from the models' check, and never from `track_citations`.
    OVERRIDDEN = "overridden"  # a change elsewhere in the document bears on the answer
    CONTRADICTED = "contradicted"  # a new version of another document answers differently
    UNCHECKED = "unchecked"  # the check has not been completed


@dataclass(frozen=True)
class CitationChange:
    change_type: ChangeType
    passage: Passage | None  # the same sentences in the new version, or their replacement


@dataclass(frozen=True)
class VersionDiff:
    """Two versions of a document, with the comparison that all its entries share."""

    old: VersionIndex
    new: VersionIndex
    has_page_context: bool = True  # False for a forum or a note, whose sections are independent

    @cached_property
    def changes(self) -> list[TextChange]:
        return list_changes(self.old, self.new)

    @cached_property
    def added_indices(self) -> set[int]:
        return {i for change in self.changes if not change.is_removal for i in change.indices}

    @cached_property
    def removed_indices(self) -> set[int]:
        return {i for change in self.changes if change.is_removal for i in change.indices}


def track_citations(sentence_ends: Iterable[int], diff: VersionDiff) -> CitationChange:
    """Classify the change to the sentences that end at offsets `sentence_ends` in `diff.old`."""
    change_type, new_indices = classify_change(diff.old.get_indices(sentence_ends), diff)
    return CitationChange(change_type, diff.new.build_passage(new_indices) if new_indices else None)


def classify_change(old_indices: Sequence[int], diff: VersionDiff) -> tuple[ChangeType, set[int]]:
    """Return the change type and the indices of the sentences to cite in `diff.new`."""
    old, new = diff.old, diff.new
    spans = [locate_run(run, old, new) for run in group_consecutive(old_indices)]
    new_indices = [index for span in spans for index in span or ()]
    # The cited text may have become part of a longer sentence, which counts as a change.
    context = old.get_folded_text(old.expand_by_radius(old_indices, CONTEXT_RADIUS))
    if not (all(spans) and all(new.folded_sentences[index] in context for index in new_indices)):
        replacement = find_replacement(old_indices, old, new) or new.expand_to_passages(new_indices)
        return ChangeType.CHANGED if replacement else ChangeType.VANISHED, replacement
    old_units = extract_unit_symbols(old.get_text(old_indices))
    new_units = extract_unit_symbols(new.get_text(new_indices))
    if len(old_units) == len(new_units) and old_units != new_units:
        return ChangeType.CHANGED, set(new_indices)
    gained_indices = find_gained_sentences(old_indices, new_indices, diff)
    change_type = classify_context_change(old_indices, new_indices, diff)
    if gained_indices and change_type is not ChangeType.HEADING_CHANGED:
        change_type = ChangeType.GAINED
    return change_type, {*new_indices, *gained_indices}


def classify_context_change(
    old_indices: Sequence[int], new_indices: Sequence[int], diff: VersionDiff
) -> ChangeType:
    old, new = diff.old, diff.new
    context = diff_context(old, old.build_passage(old_indices), new, new.build_passage(new_indices))
    if context.has_heading_change or (diff.has_page_context and context.has_title_change):
        return ChangeType.HEADING_CHANGED
    has_note_change = diff.has_page_context and context.has_note_change
    return ChangeType.CONTEXT_CHANGED if has_note_change else ChangeType.KEPT


def find_gained_sentences(
    old_indices: Sequence[int], new_indices: Sequence[int], diff: VersionDiff
) -> set[int]:
    """Return the sentences added to the cited blocks, or to a list or table that is cited whole.

    Return none if as many were removed there: the models decide whether a rewording matters.
    """
    old_blocks = diff.old.expand_to_blocks(old_indices)
    if diff.old.expand_to_groups(old_indices) <= old_blocks:
        new_blocks = diff.new.expand_to_groups(new_indices)
    else:
        new_blocks = diff.new.expand_to_blocks(new_indices)
    added_indices = new_blocks.difference(new_indices) & diff.added_indices
    removed_indices = old_blocks.difference(old_indices) & diff.removed_indices
    return added_indices if len(added_indices) > len(removed_indices) else set()


def has_changed_link(old_passage: Passage, new_passage: Passage) -> bool:
    """Return whether a link has a new target. Gaining or losing links alone is not a change."""
    old_urls, new_urls = (
        {
            item.value
            for sentence in passage.sentences
            for item in sentence.ranges
            if item.kind is RangeKind.LINK
        }
        for passage in (old_passage, new_passage)
    )
    return bool(old_urls - new_urls and new_urls - old_urls)


def locate_run(run: Sequence[int], old: VersionIndex, new: VersionIndex) -> range | None:
    """Return the indices in `new` of the consecutive sentences `run`, or None if they are gone.

    A copy of the text that already existed elsewhere in `old` is not a match.
    """
    text, section = old.get_folded_text(run), old.get_section_key(run[0])
    old_occurrences, new_occurrences = old.find_occurrences(text), new.find_occurrences(text)
    if section in new_occurrences:
        old_spans, new_spans = old_occurrences.get(section, []), new_occurrences[section]
    else:  # the section was renamed, or the run moved
        old_spans = list_spans(
            old_occurrences, old_occurrences.keys() - new.sentences_by_section.keys() | {section}
        )
        new_spans = list_spans(new_occurrences, new_occurrences.keys() - old_occurrences.keys())
    occurrence_index = bisect_left(old_spans, run[0], key=lambda span: span.start)
    if len(old_spans) == len(new_spans):
        return new_spans[occurrence_index] if new_spans else None
    preceding_text = old.get_folded_text(range(max(run[0] - 1, 0), run[0]))
    matching_spans = (
        span
        for span in (*new_spans[occurrence_index:], *reversed(new_spans[:occurrence_index]))
        if new.folded_stream.endswith(preceding_text, 0, new.offsets[span.start])
        and bool(preceding_text) == bool(span.start)
    )
    return next(
        matching_spans, new_spans[occurrence_index] if len(new_spans) > len(old_spans) else None
    )


def list_spans(occurrences: dict[str, list[range]], sections: Iterable[str]) -> list[range]:
    spans = (span for section in sections for span in occurrences.get(section, ()))
    return sorted(spans, key=lambda span: span.start)


def find_replacement(old_indices: Sequence[int], old: VersionIndex, new: VersionIndex) -> set[int]:
    """Return the passage most similar to the cited text, and neighbours that contain part of it."""
    cited_sentences = {old.folded_sentences[index] for index in old_indices}
    cited_stems = extract_stems(old.get_text(old_indices))
    section = old.get_section_key(old_indices[0])

    def can_replace(passage_index: int) -> bool:
        # A passage that already existed in another section is not a replacement, however similar.
        passage = new.passages[passage_index]
        is_in_section = new.get_section_key(passage[0]) == section
        return any(
            new.folded_sentences[index] not in old.folded_sentence_set
            or (is_in_section and new.folded_sentences[index] in cited_sentences)
            for index in passage
        )

    def score_passage(passage_index: int) -> tuple[float, int]:
        first_index = new.passages[passage_index][0]
        bonus = SAME_SECTION_BONUS * (new.get_section_key(first_index) == section)
        similarity = compute_dice_coefficient(new.get_passage_stems(passage_index), cited_stems)
        return similarity + bonus, -abs(first_index - old_indices[0])

    passage_index = max(
        filter(can_replace, range(len(new.passages))), key=score_passage, default=None
    )
    if passage_index is None or score_passage(passage_index)[0] < MIN_REPLACEMENT_SIMILARITY:
        return set()
    best_passage = new.passages[passage_index]
    related_indices = [
        index
        for index in new.expand_by_radius(best_passage, len(old_indices))
        if new.get_section_key(index) == new.get_section_key(best_passage[0])
        and (
            new.folded_sentences[index] in cited_sentences
            or is_reworded_citation(index, old_indices, old, new)
        )
    ]
    return new.expand_to_passages(related_indices) | set(best_passage)


def is_reworded_citation(
    index: int, old_indices: Sequence[int], old: VersionIndex, new: VersionIndex
) -> bool:
    """Return whether sentence `index` of `new` is a rewording of a removed cited sentence."""
    if new.folded_sentences[index] in old.folded_sentence_set:
        return False
    removed_indices = (
        old_index
        for old_index in old_indices
        if old.folded_sentences[old_index] not in new.folded_sentence_set
    )
    return any(
        is_rewording(new.get_text([index]), old.get_text([old_index]))
        for old_index in removed_indices
    )


def find_changed_sentence_ends(old: VersionIndex, new: VersionIndex) -> frozenset[int]:
    """Return the end offsets, in `new`, of the passages whose text, headings or title changed."""

    def build_key(version: VersionIndex, passage: list[int]) -> tuple[str, str]:
        return version.get_section_key(passage[0]), version.get_folded_text(passage)

    old_passages = {build_key(old, passage): passage for passage in old.passages}
    diff = VersionDiff(old, new)
    changed_passages = (
        passage
        for passage in new.passages
        if not (old_passage := old_passages.get(build_key(new, passage)))
        or classify_context_change(old_passage, passage, diff) is ChangeType.HEADING_CHANGED
    )
    return frozenset(new.sentences[index].end for passage in changed_passages for index in passage)
