"""Builds the maintainer report, which the FAQtor paper calls the instructor FAQ.

Unlike the reader FAQ, it also covers unanswered and unpublished questions.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime

from pipeline.faq import OTHER_TOPIC, Faq
from pipeline.mining.clustering import ThreadCluster
from pipeline.mining.preprocessing import PreprocessedForum
from pipeline.mining.thread_selection import ThreadFeatures, ThreadScores, list_missing_signals
from pipeline.mining.types import MaintainerReport, QuestionSummary, TopicSummary

MAX_LISTED_QUESTIONS = 20
MAX_PERIODS = 24
MIN_DIFFICULT_FOLLOW_UPS = 3  # per thread
# The chart's possible period lengths in months, each with a formatter for the period index.
PERIOD_SCALES: tuple[tuple[int, Callable[[int], str]], ...] = (
    (1, lambda month: f"{month // 12}-{month % 12 + 1:02}"),
    (3, lambda quarter: f"{quarter // 4} Q{quarter % 4 + 1}"),
    (12, str),
)


def build_maintainer_report(
    forum: PreprocessedForum,
    clusters: Sequence[ThreadCluster],
    faq_by_cluster: Mapping[ThreadCluster, Faq],
    features: ThreadFeatures,
    scores: ThreadScores,
) -> MaintainerReport:
    published_pairs = {pair for cluster in faq_by_cluster for pair in cluster.pairs}
    clusters = [
        *faq_by_cluster,
        *(cluster for cluster in clusters if cluster.pairs[0] not in published_pairs),
    ]
    summaries = {
        cluster: summarize_cluster(cluster, faq_by_cluster.get(cluster))
        for cluster in clusters
        if not all(pair.is_note for pair in cluster.pairs)
    }
    questions = [pair for cluster in summaries for pair in cluster.pairs if not pair.is_note]
    # The FAQ classifier keeps conversation and one-off questions out of the clusters.
    clustered_pairs = {pair for cluster in clusters for pair in cluster.pairs}
    other_pairs = [pair for pair in forum.pairs if pair not in clustered_pairs]
    questions += [
        pair
        for pair in other_pairs
        if not pair.is_note and (pair.thread.title or "?" in pair.thread.opening.text)
    ]
    other_dates = [*forum.other_dates, *(pair.thread.opening.created for pair in other_pairs)]
    periods, topics = summarize_topics(clusters, other_dates, faq_by_cluster)
    return MaintainerReport(
        threads=forum.thread_count,
        questions=len(questions),
        answered=sum(pair.is_answered for pair in questions),
        struggles=list_difficult_questions(summaries.values()),
        recurring=list_popular_questions(
            summary for summary in summaries.values() if summary.frequency > 1
        ),
        unanswered=list_popular_questions(
            summary for cluster, summary in summaries.items() if not cluster.is_answered
        ),
        periods=periods,
        topics=topics,
        signals=scores.signals,
        lacking=list_missing_signals(features.signals),
        decisions=scores.decision_count,
    )


def summarize_cluster(cluster: ThreadCluster, faq: Faq | None) -> QuestionSummary:
    first_pair, threads = cluster.pairs[0], [pair.thread for pair in cluster.pairs]
    views = [thread.views for thread in threads if thread.views is not None]
    return QuestionSummary(
        question=faq.question if faq else first_pair.question,
        thread=first_pair.thread.id,
        url=first_pair.thread.opening.url,
        topic=cluster.topic,
        frequency=len(threads),
        follow_ups=sum(
            len(thread.replies) if thread.follow_ups is None else thread.follow_ups
            for thread in threads
        ),
        views=sum(views) if views else None,
        rank=faq.rank if faq else None,
    )


def list_difficult_questions(summaries: Iterable[QuestionSummary]) -> tuple[QuestionSummary, ...]:
    """Return the questions with the most follow-ups."""
    difficult = (
        summary
        for summary in summaries
        if summary.follow_ups >= MIN_DIFFICULT_FOLLOW_UPS * summary.frequency
    )
    ranked = sorted(difficult, key=lambda summary: (-summary.follow_ups, -(summary.views or 0)))
    return tuple(ranked[:MAX_LISTED_QUESTIONS])


def list_popular_questions(summaries: Iterable[QuestionSummary]) -> tuple[QuestionSummary, ...]:
    def get_popularity(summary: QuestionSummary) -> tuple[int, int, int]:
        return summary.frequency, summary.views or 0, summary.follow_ups

    return tuple(sorted(summaries, key=get_popularity, reverse=True)[:MAX_LISTED_QUESTIONS])


def summarize_topics(
    clusters: Sequence[ThreadCluster],
    other_dates: Sequence[datetime | None],
    faq_by_cluster: Mapping[ThreadCluster, Faq],
) -> tuple[tuple[str, ...], tuple[TopicSummary, ...]]:
    """Return the labels of the chart's periods, and the topics in descending order of size.

    `other_dates` has an item for each thread outside `clusters`, which counts under `OTHER_TOPIC`.
    """
    topic_dates = [
        (cluster.topic, pair.thread.opening.created)
        for cluster in clusters
        for pair in cluster.pairs
    ]
    topic_dates += [(OTHER_TOPIC, date) for date in other_dates]
    topic_months = [(topic, get_month_index(date)) for topic, date in topic_dates if date]
    months = [month for _, month in topic_months]
    first_month, last_month = min(months, default=0), max(months, default=-1)
    period_months, format_period = next(
        (scale for scale in PERIOD_SCALES if last_month - first_month < scale[0] * MAX_PERIODS),
        PERIOD_SCALES[-1],
    )
    all_periods = range(first_month // period_months, last_month // period_months + 1)
    periods = all_periods[-MAX_PERIODS - 1 :]
    counts = Counter((topic, month // period_months) for topic, month in topic_months)
    unanswered = Counter(
        cluster.topic for cluster in clusters if not cluster.is_answered for _ in cluster.pairs
    )
    topics = tuple(
        TopicSummary(
            name,
            thread_count,
            unanswered[name],
            tuple(counts[name, period] for period in periods),
            tuple(sorted(faq.rank for faq in faq_by_cluster.values() if faq.topic == name)),
        )
        for name, thread_count in Counter(topic for topic, _ in topic_dates).most_common()
    )
    return tuple(map(format_period, periods)), topics


def get_month_index(date: datetime) -> int:
    return date.year * 12 + date.month - 1
