import pytest

from pipeline.document import BlockKind
from tests.pipeline.readers.builders import format_outline, read_sample

EXPECTED_OUTLINE = ["# Can I park here?", "Yes, in bay A.", "# Who pays?", "You do."]
FAQ_SAMPLES = [
    ("md", "### 1. Can I park here?\nYes, in bay A.\n### 2. Who pays?\nYou do."),
    ("md", "**Can I park here?**\nYes, in bay A.\n\n**Who pays**? You do."),
    ("md", "**Q:** Can I park here?\n**A:** Yes, in bay A.\n\nQ. Who pays?\n\nA. You do."),
    ("md", "1. Can I park here?\n\n   Yes, in bay A.\n2. Who pays?\n\n   You do."),
    ("md", "Can I park here? Yes, in bay A.\n\nWho pays? You do."),
    ("txt", "Can I park here?\nYes, in bay A.\nWho pays?\nYou do."),
    ("txt", "Q1: Can I park here\nA1: Yes, in bay A.\nQuestion 2: Who pays? Answer: You do."),
    ("txt", "1. Can I park here?\nYes, in bay A.\n\n2. Who pays?\nYou do."),
    ("html", "<dl><dt>Can I park here?<dd>Yes, in bay A.<dt>Who pays?<dd>You do.</dl>"),
    ("html", "<p>Can I park here?<br>Yes, in bay A.<br><br>Who pays?<br>You do."),
    (
        "html",
        "<details><summary>Can I park here?</summary>Yes, in bay A.</details>"
        "<button aria-controls=x>Who pays?</button><div id=x hidden>You do.</div>",
    ),
]


@pytest.mark.parametrize(("extension", "source"), FAQ_SAMPLES)
def test_authors_questions_become_headings_above_their_answers(extension, source):
    document = read_sample(source, f"faq.{extension}")
    assert format_outline(document) == EXPECTED_OUTLINE
    assert document.blocks[-1].section == ("Who pays?",)


@pytest.mark.parametrize(
    "source",
    [
        "We moved in May. Why did we? The lease ran out.",
        "Why wait? Book today.\n\nDesks go quickly.\n\nRooms are free.",
        "Ask yourself:\n\n- Is it legal?\n- Is it fair?\n\nThen decide.",
        "Is it legal?\n\nIs it fair?\n\nThen decide.",
        "1. Open the lid.\n2. Is the tray empty?\n   - If so, fill it.\n3. Close the lid.",
    ],
)
def test_rhetorical_questions_checklists_and_steps_do_not_become_headings(source):
    assert BlockKind.HEADING not in {block.kind for block in read_sample(source, "a.md").blocks}


def test_toc_of_questions_is_boilerplate():
    questions = ["Can I park?", "Who pays?", "Is it safe?"]
    toc = "".join(f"- {question}\n" for question in questions)
    body = "".join(f"\n{question}\n\nAsk at the gate.\n" for question in questions)
    lines = format_outline(read_sample(toc + body, "a.md"))
    assert lines[:4] == [*(f"~• {question}" for question in questions), "# Can I park?"]
