"""Renders a forum's maintainer report as HTML, without scripts or `style` attributes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment

from pipeline.faq import is_http_url
from pipeline.mining.types import MaintainerReport, MiningResult, TopicSummary

MAX_CHART_TOPICS = 6  # smaller topics share one series
CLOUD_SIZE_COUNT = 5  # number of font sizes in the topic cloud


@dataclass(frozen=True)
class ReportEntry:
    """An FAQ entry as the report lists it."""

    question: str
    topic: str
    thread_ids: Sequence[str]
    entry_url: str = ""  # if empty, the report shows `answer` instead of a link
    answer: str = ""
    post_url: str = ""


@dataclass(frozen=True)
class BarSegment:
    period_index: int
    series_index: int
    offset: int
    thread_count: int


def render_report_page(result: MiningResult) -> str:
    """Render the report as a self-contained page that includes the entries' answers."""
    entries = [
        ReportEntry(
            faq.question,
            faq.topic,
            result.thread_ids_by_rank[faq.rank],
            answer=faq.answer,
            post_url=faq.url,
        )
        for faq in result.faq_set.faqs
    ]
    return render_mining_report(
        result.report,
        entries,
        title=result.faq_set.document.title,
        stylesheet=read_report_stylesheet(),
    )


def read_report_stylesheet() -> str:
    return read_package_file("mining_report.css")


def render_mining_report(
    report: MaintainerReport,
    entries: Sequence[ReportEntry],
    *,
    title: str = "",
    stylesheet: str = "",
) -> str:
    """Render a complete page if `stylesheet` is given, and otherwise a fragment to embed."""
    topic_names = dict.fromkeys(
        [*(topic.name for topic in report.topics), *(entry.topic for entry in entries)]
    )
    series = build_chart_series(report.topics)
    totals = [sum(counts) for counts in zip(*(counts for _, counts in series), strict=True)]
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.tests["http_url"] = is_http_url
    environment.filters["format_number"] = "{:,}".format
    return environment.from_string(read_package_file("mining_report.html")).render(
        report=report,
        title=title,
        stylesheet=stylesheet,
        entries=entries,
        entry_index_by_thread={
            thread_id: index
            for index, entry in enumerate(entries)
            for thread_id in entry.thread_ids
        },
        topic_numbers={name: number for number, name in enumerate(topic_names, 1)},
        topic_by_name={topic.name: topic for topic in report.topics},
        cloud=sorted(assign_cloud_sizes(report.topics), key=lambda pair: pair[0].name.casefold()),
        series=series,
        bars=list(stack_bar_segments(series)),
        max_total=max(totals, default=0),
    )


def read_package_file(name: str) -> str:
    return files("pipeline.exporters").joinpath(name).read_text(encoding="utf-8")


def build_chart_series(topics: Sequence[TopicSummary]) -> list[tuple[str, Sequence[int]]]:
    """Return `(name, thread count per period)` pairs. `topics` must be sorted largest first."""
    series: list[tuple[str, Sequence[int]]]
    series = [(topic.name, topic.by_period) for topic in topics[:MAX_CHART_TOPICS]]
    if other_counts := [topic.by_period for topic in topics[MAX_CHART_TOPICS:]]:
        series.append(("All the rest", [sum(counts) for counts in zip(*other_counts, strict=True)]))
    return series


def stack_bar_segments(series: Sequence[tuple[str, Sequence[int]]]) -> Iterator[BarSegment]:
    for period_index, counts in enumerate(zip(*(counts for _, counts in series), strict=True)):
        for series_index, thread_count in enumerate(counts):
            if thread_count:
                yield BarSegment(
                    period_index, series_index, sum(counts[:series_index]), thread_count
                )


def assign_cloud_sizes(topics: Sequence[TopicSummary]) -> Iterator[tuple[TopicSummary, int]]:
    """Yield each topic with a font size whose square is proportional to its thread count."""
    for topic in topics:
        yield topic, math.ceil(CLOUD_SIZE_COUNT * math.sqrt(topic.threads / topics[0].threads))
