"""Build a seeded schedule of document changes and of the deliveries of their events."""

import itertools
import random
from dataclasses import dataclass

from benchmarks.faults.documents import DELETED, SyntheticDocument

PLATFORMS = ("slack", "confluence", "wordpress", "generic", "upload")
EDITABLE_PLATFORMS = ("confluence", "wordpress", "generic")
COMMON_DAY_COUNTS = (30, 45, 60)
UNIQUE_TEXT_RATE = 0.1  # fraction of documents
DELETION_RATE = 0.1  # fraction of editable pages
LATE_DELIVERY_RATE = 0.25  # fraction of deliveries
COPY_COUNT_CHOICES = (1, 1, 2, 3)  # deliveries per event
MAX_GAP_SECONDS = 20  # bounds the time between two versions, and the delay of a late delivery


@dataclass(frozen=True)
class ScheduledChange:
    offset_seconds: float  # from the start of the run
    document: SyntheticDocument
    day_count: int
    delays: tuple[float, ...]  # seconds, one per delivery of the event


def build_schedule(
    delivery_count: int, seconds: float, rng: random.Random
) -> list[ScheduledChange]:
    changes: list[ScheduledChange] = []
    numbers, max_gap = itertools.count(), min(MAX_GAP_SECONDS, seconds / 4)
    while delivery_count:
        document = generate_document(next(numbers), rng)
        gaps = [rng.uniform(0, max_gap) for _ in document.day_counts[1:]]
        times = itertools.accumulate(gaps, initial=rng.uniform(0, seconds - sum(gaps)))
        for offset_seconds, day_count in zip(times, document.day_counts, strict=True):
            if copy_count := min(rng.choice(COPY_COUNT_CHOICES), delivery_count):
                delays = (
                    rng.uniform(0, max_gap) * (rng.random() < LATE_DELIVERY_RATE)
                    for _ in range(copy_count)
                )
                changes.append(ScheduledChange(offset_seconds, document, day_count, tuple(delays)))
                delivery_count -= copy_count
    return sorted(changes, key=lambda change: change.offset_seconds)


def generate_document(number: int, rng: random.Random) -> SyntheticDocument:
    platform = PLATFORMS[number % len(PLATFORMS)]
    day_counts = list(
        COMMON_DAY_COUNTS[: rng.randint(1, 3) if platform in EDITABLE_PLATFORMS else 1]
    )
    if rng.random() < UNIQUE_TEXT_RATE:  # forces a miss in the model output cache
        day_counts[-1] = 100 + number
    if platform in EDITABLE_PLATFORMS and rng.random() < DELETION_RATE:
        day_counts.append(DELETED)
    return SyntheticDocument(f"policy{number}", platform, tuple(day_counts))
