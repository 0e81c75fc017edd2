"""Flags text that yields no FAQs: tables of contents, revision logs, references and captions."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from pipeline.document import BlockKind
from pipeline.lang.en.tokens import ends_sentence
from pipeline.readers.normalization import build_comparison_key
from pipeline.readers.parts import Part

MAX_PARTS_BEFORE_TOC = 12

_SECTION_NUMBER = re.compile(r"^(?:(?:appendix|annex|section|chapter) \w+ |[a-z] |[ivx]+ |\d+ )+")
_CAPTION = re.compile(
    r"(?:Figure|Fig\.|Table|Exhibit|Chart|Diagram|Photo|Illustration|FIGURE|TABLE) "
    r"(?:[A-Z][-.]?)?\d+(?:[-.–‑]\d+)*[a-z]?(?:$| ?[:.–—-] | [A-Z])"
)
_PLACEHOLDER = re.compile(
    r"<[A-Z][\w ./’'-]{2,60}>|\{\{[^{}]{1,60}\}\}|_{4,}|\bTB[DC]\b|<[mdy/]{6,10}>"
    r"|(?i:[\[<](?:insert|enter|add|your|company|name|date|placeholder|describe)\b[^\]>]{0,200}[\]>]"
    r"|click (?:or tap )?(?:here )?to enter [a-z ]+|choose an item|^lorem ipsum.*"
    r"|(?:this )?page (?:is |has been )?(?:intentionally left|left intentionally) blank)"
)
_DOT_LEADER = re.compile(r"(?:[.·…_] ?){4}\s?(?:\d{1,4}|[ivx]{1,5})$")
_PAGE_NUMBER = re.compile(r"[ .](?:\d{1,4}|[ivx]{1,5})$")
_DATE = re.compile(r"\b(?:19|20)\d\d\b|\b\d\d?[/.-]\d\d?[/.-]\d\d\b")
_CITATION = re.compile(
    r"https?://|www\.|\b(?:doi|ISBN|et al|pp?\. ?\d|Vol\.|U\.S\.C|CFR)|^\[\d+\]|^\^"
    r"|[(,.] ?(?:1[5-9]|20)\d\d[a-z]?[).,;]"
)
_INSTRUCTION = re.compile(r"\b(?:you|your|we|must|should|shall|will|may|can|cannot)\b")
_ACKNOWLEDGEMENT = re.compile(
    r"thank|grateful|gratitude|indebted|supported by|funded|contribut", re.I
)
_TOC_TITLE = re.compile(
    r"(?:table of )?contents?|toc|on this page|in this (?:article|section|guide|document|page)"
    r"|(?:list|table) of (?:figures|tables)|jump to|quick links"
)
_REVISION_COLUMN = re.compile(
    r"(?:(?:revision|document|effective|release|issue|approval) )?"
    r"(?:(?P<version>version|ver|revision|rev|issue)(?: no| number)?|(?P<date>date))"
    r"|(?P<author>authors?|editor|(?:approved|changed|revised|updated|reviewed|prepared) by"
    r"|approver)"
    r"|(?P<change>(?:(?:description|summary|nature) of )?(?:changes?|revisions)(?: made)?)"
    r"|(?P<signature>signature|signed)"
)


def mark_boilerplate(parts: Sequence[Part]) -> list[Part]:
    """Return `parts` with `is_boilerplate` set on each boilerplate part."""
    boilerplate_indices = {
        index for index, part in enumerate(parts) if _is_standalone_boilerplate(part)
    }
    boilerplate_indices.update(_find_untitled_toc_indices(parts))
    boilerplate_indices.update(_find_boilerplate_section_indices(parts, boilerplate_indices))
    return [
        replace(part, is_boilerplate=True) if index in boilerplate_indices else part
        for index, part in enumerate(parts)
    ]


def is_caption(text: str) -> bool:
    return bool(_CAPTION.match(text)) and len(text.split()) <= 80


def is_boilerplate_table(column_names: Sequence[str], body_rows: Sequence[Sequence[str]]) -> bool:
    """Return True for a revision log, sign-off sheet, table of contents or wording samples."""
    normalized_names = [build_comparison_key(name) for name in column_names]
    # The sample sentences in a style guide's "Say / Don't say" table are not facts.
    has_sample_column = any(
        re.search(r"(?:^|\b(?:t|not|instead) )(?:say|write)$", name) for name in normalized_names
    )
    if has_sample_column and any(ends_sentence(cell) for row in body_rows for cell in row):
        return True
    column_roles = {
        match.lastgroup for name in normalized_names if (match := _REVISION_COLUMN.fullmatch(name))
    }
    if len(column_roles) >= 3 or column_roles in ({"version", "author"}, {"date", "signature"}):
        return True
    has_page_numbers = all(row[-1].isdigit() for row in body_rows)
    return (
        has_page_numbers
        and len(normalized_names) <= 3
        and normalized_names[-1] in ("page", "page no", "page number")
    )


def _is_standalone_boilerplate(part: Part) -> bool:
    """Return True for a caption, table-of-contents line or unfilled template placeholder."""
    if part.kind is BlockKind.CODE:
        return False
    if part.is_boilerplate or is_caption(part.text) or _DOT_LEADER.search(part.text[-20:]):
        return True
    # Keep a sentence that still has content once its placeholders are removed.
    remaining_text, placeholder_count = _PLACEHOLDER.subn("", part.text)
    word_count = (
        len(re.findall(r"\w+", re.sub(r"(?:^|;)[^:;]{1,40}:", "", remaining_text)))
        if placeholder_count
        else 0
    )
    return (
        placeholder_count > 0
        and word_count <= placeholder_count + 1
        and part.kind is not BlockKind.HEADING
    )


def _normalize_section_name(text: str) -> str:
    """Return the comparison key of `text` without its section number."""
    return _SECTION_NUMBER.sub("", build_comparison_key(text)) if len(text) < 300 else ""


def _find_untitled_toc_indices(parts: Sequence[Part]) -> Iterator[int]:
    """Yield the indices of 3 or more consecutive parts that repeat later headings or questions."""
    last_index_by_name = {
        _normalize_section_name(part.text): index
        for index, part in enumerate(parts)
        if part.kind is BlockKind.HEADING or part.text.endswith("?")
    }
    last_index_by_name.pop("", None)

    def repeats_later_heading(index: int) -> bool:
        text = parts[index].text
        if parts[index].kind is BlockKind.CODE or text.endswith("."):
            return False
        return any(
            last_index_by_name.get(_normalize_section_name(line), 0) > index
            for line in (text, _PAGE_NUMBER.sub("", text))
        )

    for is_forward_reference, group in groupby(range(len(parts)), repeats_later_heading):
        indices = list(group)
        if (
            not is_forward_reference
            or len(indices) < 3
            or all(parts[index].kind is BlockKind.HEADING for index in indices)
        ):
            continue
        # The repeated lines are a table of contents only if they are mostly questions, or are near
        # the start with no lead-in such as "There are three kinds of leave:".
        preceding_text = parts[indices[0] - 1].text if indices[0] else ""
        has_lead_in = preceding_text.endswith(":") and len(preceding_text.split()) > 3
        is_near_start = indices[0] < MAX_PARTS_BEFORE_TOC
        question_count = sum("?" in parts[index].text for index in indices)
        if (is_near_start and not has_lead_in) or question_count > len(indices) / 2:
            yield from indices


def _is_reference_entry(part: Part) -> bool:
    """Return True if `part` looks like a reference-list entry rather than an instruction."""
    if _INSTRUCTION.search(part.text):
        return False
    return bool(_CITATION.search(part.text)) or not ends_sentence(part.text.rstrip(":"))


def _is_bibliography_entry(part: Part) -> bool:
    return _is_reference_entry(part) and (
        bool(_CITATION.search(part.text)) or part.kind is not BlockKind.TABLE_ROW
    )


def _is_citation_note(part: Part) -> bool:
    return _is_reference_entry(part) and bool(_CITATION.search(part.text))


def _is_revision_record(part: Part) -> bool:
    date_or_version = _DATE.search(part.text) or re.search(
        r"\b(?:Version|Signature|v\d)", part.text
    )
    return bool(date_or_version) and not _INSTRUCTION.search(part.text)


def _ends_with_page_number(part: Part) -> bool:
    return bool(_PAGE_NUMBER.search(part.text[-8:]))


# Maps a section-title pattern to a predicate that is true for a boilerplate part of that section.
# The title alone is not sufficient: a "References" section may be the policy on job references.
_PREDICATE_BY_SECTION_TITLE: dict[str, Callable[[Part], bool]] = {
    r"references?|reference list|bibliography|(?:works|literature) cited|see also|external links"
    r"|further reading|related (?:articles|links|pages|topics)": _is_bibliography_entry,
    r"(?:foot|end)notes": lambda part: True,
    r"notes|sources|citations|notes and references": _is_citation_note,
    r"acknowledge?ments?": lambda part: bool(_ACKNOWLEDGEMENT.search(part.text)),
    r"(?:document )?(?:revision|version|change|amendment|approval|review) (?:history|log|record)"
    r"|document (?:history|control)|record of (?:changes|revisions)|revisions|approvals?"
    r"|approved by|signatures?": _is_revision_record,
    r"index": _ends_with_page_number,
}
_BOILERPLATE_SECTION_TITLE = re.compile(
    "|".join([*_PREDICATE_BY_SECTION_TITLE, _TOC_TITLE.pattern])
)


def _find_boilerplate_section_indices(
    parts: Sequence[Part], marked_indices: set[int]
) -> Iterator[int]:
    """Yield the indices of sections whose title and content both indicate boilerplate."""
    for start, part in enumerate(parts):
        if part.kind not in (BlockKind.HEADING, BlockKind.PARAGRAPH) or len(part.text) > 60:
            continue
        name = _normalize_section_name(part.text)
        if not _BOILERPLATE_SECTION_TITLE.fullmatch(name):
            continue
        if _TOC_TITLE.fullmatch(name):
            yield from _find_toc_range(parts, start, marked_indices)
            continue
        is_section_entry = next(
            predicate
            for title_pattern, predicate in _PREDICATE_BY_SECTION_TITLE.items()
            if re.fullmatch(title_pattern, name)
        )
        end = _find_section_end(parts, start)
        body_indices = [
            index for index in range(start + 1, end) if parts[index].kind is not BlockKind.HEADING
        ]
        entry_indices = [
            index
            for index in body_indices
            if index in marked_indices or is_section_entry(parts[index])
        ]
        entry_length = _sum_text_lengths(parts, entry_indices)
        body_length = _sum_text_lengths(parts, body_indices)
        if part.kind is BlockKind.HEADING and entry_length >= 0.6 * body_length:
            yield from range(start, end)
        elif entry_indices[:1] == [start + 1]:
            # If the next heading was not detected, body text follows the entries. Flag only the
            # entries.
            entry_index_set = set(entry_indices)
            entries_end = next(
                (index for index in range(start + 1, end) if index not in entry_index_set), end
            )
            if entries_end > start + 2 or start + 1 in marked_indices:
                yield from range(start, entries_end)


def _sum_text_lengths(parts: Sequence[Part], indices: Sequence[int]) -> int:
    return sum(len(parts[index].text) for index in indices)


def _find_section_end(parts: Sequence[Part], start: int) -> int:
    level = parts[start].level if parts[start].kind is BlockKind.HEADING else None
    for index in range(start + 1, len(parts)):
        part = parts[index]
        if part.kind is BlockKind.HEADING and part.text and (level is None or part.level <= level):
            return index
        if level is None and part.text == parts[start].text:
            return index
    return len(parts)


def _find_toc_range(parts: Sequence[Part], start: int, marked_indices: set[int]) -> range:
    """Return the index range of the "Contents" heading at `start` and its entries.

    The range is empty if the entries have no page numbers and repeat no headings, as in a packing
    list.
    """
    end = start + 1
    for index in range(start + 1, len(parts)):
        if index in marked_indices or _ends_with_page_number(parts[index]):
            end = index + 1
        # Skip over one wrapped line or group label between entries.
        elif index > end + 1 or parts[index].text.endswith("."):
            break
    is_toc = end > start + 3 or any(index in marked_indices for index in range(start + 1, end))
    return range(start, end if is_toc else start)
