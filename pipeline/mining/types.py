"""The input and output types of mining.

`Thread` and `Post` are stored as JSON, and the fields of the report types are public JSON keys.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from pipeline.faq import FaqSet

NAME_PLACEHOLDER = "[name removed]"  # replaces a personal name in a post


@dataclass(frozen=True, slots=True)
class Post:
    text: str  # one line per paragraph or list item, with code between ``` lines
    url: str = ""
    created: datetime | None = None  # in UTC
    votes: int | None = None  # None if the export does not provide votes
    endorsed: bool = False  # accepted by the asker, or given or endorsed by staff
    by_asker: bool = False


@dataclass(frozen=True, slots=True)
class Thread:
    """A thread from any export format, with personal names removed.

    `views`, `collaborators` and `follow_ups` are None if the export does not provide them.
    """

    id: str  # stable across exports of the same forum
    title: str  # empty in a chat
    opening: Post
    replies: tuple[Post, ...] = ()  # oldest first
    is_note: bool = False  # whether the export marks the thread as an announcement or a tip
    tags: tuple[str, ...] = ()  # tags, folder names or the channel name
    views: int | None = None
    collaborators: int | None = None
    follow_ups: int | None = None
    closed: bool = False


@dataclass(frozen=True)
class QuestionSummary:
    """One row of the maintainer report: a question and its paraphrases."""

    question: str
    thread: str  # the id of the representative thread
    url: str
    topic: str
    frequency: int  # the number of threads that ask the question
    follow_ups: int  # the total over those threads
    views: int | None
    rank: int | None  # the rank of the question's FAQ entry, if it has one


@dataclass(frozen=True)
class TopicSummary:
    name: str
    threads: int
    unanswered: int
    by_period: tuple[int, ...]  # the thread count in each of the report's periods
    ranks: tuple[int, ...]  # the ranks of the topic's FAQ entries


@dataclass(frozen=True)
class SignalWeight:
    name: str  # the label shown in the report
    # The signal's contribution to thread selection, from -1 to 1. A negative weight counts against
    # a thread. The absolute values of all weights sum to 1.
    weight: float


@dataclass(frozen=True)
class MaintainerReport:
    threads: int  # the number of threads read, including conversation
    questions: int  # the number of threads that ask a question
    answered: int  # the number of those that have a response
    struggles: tuple[QuestionSummary, ...]  # the questions with the most follow-ups first
    recurring: tuple[QuestionSummary, ...]  # most frequent first
    unanswered: tuple[QuestionSummary, ...]  # most frequent first
    periods: tuple[str, ...]  # oldest first, such as "2021-05"; empty if no thread has a date
    topics: tuple[TopicSummary, ...]  # largest first
    signals: tuple[SignalWeight, ...]  # strongest first
    lacking: tuple[str, ...]  # the engagement signals that the export does not provide
    decisions: int  # the number of team decisions used for fitting; 0 if there are too few


@dataclass(frozen=True)
class MiningResult:
    faq_set: FaqSet  # entries have `topic` and `frequency` set, and citations have `url`
    # The ids of the threads that ask each entry's question. The answer is from the first.
    thread_ids_by_rank: Mapping[int, tuple[str, ...]]
    report: MaintainerReport
