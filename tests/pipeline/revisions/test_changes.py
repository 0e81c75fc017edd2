import pytest

from pipeline.revisions.changes import list_changes
from tests.pipeline.revisions.handbook import HANDBOOK, RULE, index_version

PARKING = "## 3. Parking\n\nPermits cost $40 a month.\n"


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (HANDBOOK.replace("five days", "FIVE\ndays"), []),
        (HANDBOOK.replace(PARKING, "").replace("## 1.", f"{PARKING}\n## 9."), []),
        (HANDBOOK.replace("3. Parking", "Your parking"), []),
        (
            HANDBOOK.replace("$40", "$4"),
            ["+Parking: Permits cost $4 a month.", "-Parking: Permits cost $40 a month."],
        ),
        (f"{HANDBOOK.replace(RULE, '')}\n{RULE}", [f"+Parking: {RULE}", f"-Leave: {RULE}"]),
        (f"{HANDBOOK}\n## No longer in force\n", ["+No longer in force"]),
    ],
    ids=["reformatted", "reordered", "renumbered", "edited", "moved", "bare heading"],
)
def test_only_new_or_removed_text_is_a_change(after, expected):
    changes = list_changes(index_version(HANDBOOK), index_version(after))
    assert [f"{'+-'[c.is_removal]}{c.text_with_heading}" for c in changes] == expected
