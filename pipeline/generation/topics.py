"""Names the topics under which the entries of a combined FAQ are grouped.

A topic comes from the entry's own document, so it reveals nothing about another document.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from pipeline.faq import OTHER_TOPIC, Faq
from pipeline.passage import strip_heading_number
from pipeline.readers.assembly import derive_title_from_file_name

MAX_UNDIVIDED_ENTRY_COUNT = 8  # a document with more entries is divided by its top-level headings
MAX_SINGLE_ENTRY_TOPICS = 3  # if there are more, they are merged


def assign_topics(faqs: Sequence[Faq]) -> list[Faq]:
    """Set `topic` on `faqs`, which must have a `source`.

    The topic is the most specific one that has several entries: a section of a long document, the
    document, or its subdirectory.
    """
    sources = {faq.source for faq in faqs}
    divided_sources = {
        source for source in sources if can_divide([faq for faq in faqs if faq.source == source])
    }
    choices = [
        list_topic_choices(
            faq,
            is_divided=faq.source in divided_sources,
            is_only_source=len(sources) == 1,
        )
        for faq in faqs
    ]
    counts = Counter(topic for topics in choices for topic in set(topics))
    topics = [next((topic for topic in topics if counts[topic] > 1), "") for topics in choices]
    should_merge = topics.count("") > MAX_SINGLE_ENTRY_TOPICS
    return [
        replace(faq, topic=topic or (OTHER_TOPIC if should_merge else own_topics[0]))
        for faq, topic, own_topics in zip(faqs, topics, choices, strict=True)
    ]


def can_divide(faqs: Sequence[Faq]) -> bool:
    """Return whether one document's `faqs` are many, and fill at least two top-level sections."""
    counts = Counter(filter(None, map(get_top_heading, faqs)))
    return len(faqs) > MAX_UNDIVIDED_ENTRY_COUNT and sum(count > 1 for count in counts.values()) > 1


def get_top_heading(faq: Faq) -> str:
    return strip_heading_number(faq.citations[0].section.partition(" > ")[0])


def list_topic_choices(faq: Faq, *, is_divided: bool, is_only_source: bool) -> list[str]:
    """Return the possible topics of `faq`, the most specific first."""
    assert faq.source
    topics = [faq.source.title]
    if is_divided and (heading := get_top_heading(faq)):
        topics.insert(0, heading if is_only_source else f"{faq.source.title}: {heading}")
    if directory_name := PurePosixPath(faq.source.name).parent.name:
        topics.append(derive_title_from_file_name(directory_name))
    return topics
