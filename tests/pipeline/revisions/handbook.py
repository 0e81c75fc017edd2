"""A sample handbook, and functions that compare two versions of it."""

from pipeline.readers.read import read_document
from pipeline.revisions.alignment import (
    ChangeType,
    VersionDiff,
    track_citations,
)
from pipeline.revisions.version_index import VersionIndex

RULE = "You can carry over five days into the next year."


HANDBOOK = f"""# Handbook

## 1. Expenses

1.1 You must submit claims within 30 days.

1.2 The mileage rate is 45 pence.

## 2. Leave

{RULE}

Requests go to your manager.

## 3. Parking

Permits cost $40 a month.
"""


def index_version(markdown):
    return VersionIndex(read_document(markdown.encode(), "handbook.md"))


def find_stale_passages(before, after):
    """Return the change to each passage that is not kept, keyed by its text in `before`."""
    diff = VersionDiff(index_version(before), index_version(after))
    changes = {}
    for passage in diff.old.passages:
        change = track_citations([diff.old.sentences[index].end for index in passage], diff)
        if change.change_type is not ChangeType.KEPT:
            changes[diff.old.get_text(passage)] = change
    return changes
