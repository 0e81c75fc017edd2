import pytest

from tests.pipeline.readers.builders import read_sample

BOILERPLATE_SAMPLES = [
    "## Contents\n\nLeave ........ 3\n\nPay ........ 4",
    "## Table of contents\n\n- Leave 3\n- Pay 4\n- Travel 7",
    "| Version | Date | Author |\n|-|-|-|\n| 1.0 | May | HR |",
    "## Revision history\n\n- 3 May 2024: first issue.\n- 9 June 2025: new rates.",
    "## 7. References\n\n- Oak, A. (2019). Desks. Leeds.\n- Elm, B. (2020). Chairs. York.",
    "## See also\n\n- Travel policy\n- Expenses policy",
    "## Acknowledgements\n\nWe thank the post room.",
    "## Index\n\nbadges, 4\n\nleave, 9",
    "Figure 2: The car park from above.",
    "- [Home](/)\n- [News](/news)",
    "[Insert company name here]",
    "| Don't say | Say |\n|-|-|\n| Fees are remitted. | We pay the fee. |",
]
CONTENT_SAMPLES = [
    "## References\n\nOnly HR gives job references. A reference states the dates of work.",
    "## Contents of the box\n\n- Charger\n- Cable",
    "## Contents\n\n- 1 charger\n- 2 cables",
    "## Approvals\n\nA director approves any purchase over $500.",
    "## Notes\n\n- The lift is slow\n- Bikes go in the shed",
    "Table 2 shows the rates for each grade.",
    "For a holiday you can use:\n\n- [Annual leave](#a)\n- [Unpaid leave](#b)",
    "| Version | Supported until |\n|-|-|\n| 2.0 | May 2027 |",
    "Send the form to [insert address] within ten days of your return.",
]


@pytest.mark.parametrize("source", BOILERPLATE_SAMPLES)
def test_boilerplate_is_flagged_and_the_following_section_is_not(source):
    *boilerplate_blocks, heading, paragraph = read_sample(
        f"{source}\n\n## Pay\n\nPay is monthly.", "a.md"
    ).blocks
    assert boilerplate_blocks
    assert all(block.is_boilerplate for block in boilerplate_blocks)
    assert not heading.is_boilerplate
    assert not paragraph.is_boilerplate


@pytest.mark.parametrize("source", CONTENT_SAMPLES)
def test_content_that_resembles_boilerplate_is_not_flagged(source):
    assert {block.is_boilerplate for block in read_sample(source, "a.md").blocks} == {False}


def test_toc_heading_is_not_the_parent_of_later_blocks():
    source = "# Contents\n\nLeave ...... 3\n\nRead this first.\n\n## Leave\n\nAsk first."
    assert [block.section for block in read_sample(source, "a.md").blocks[2:4]] == [(), ("Leave",)]
