from pathlib import Path

import pytest

from pipeline.segmentation.spans import MAX_UNIT_WORDS, propose_spans, split_for_search
from pipeline.segmentation.structure import DocumentStructure
from tests.pipeline.builders import read_markdown

HANDBOOK_PATH = Path(__file__).parents[3] / "examples" / "handbook.md"
RULES = [f"Rule {number} applies to every member of staff." for number in range(40)]
LEAD_IN = "Follow these rules:"
LONG_TEXT_BY_NAME = {
    "paragraph": " ".join(RULES),
    "paragraphs": "\n\n".join(RULES),
    "list": "\n".join([f"{LEAD_IN}\n", *(f"- {rule}" for rule in RULES)]),
    "table": "\n".join(["| Site | Rule |\n|---|---|", *(f"| Leeds | {rule} |" for rule in RULES)]),
}


def build_structure(body):
    return DocumentStructure(read_markdown(f"# Guide\n\n## Rules\n\n{body}\n\n## Help\n\nAsk us."))


@pytest.mark.parametrize("name", [*LONG_TEXT_BY_NAME, "handbook"])
def test_search_passages_partition_the_text_of_each_section(name):
    structure = build_structure(LONG_TEXT_BY_NAME.get(name) or HANDBOOK_PATH.read_text())
    passages = [span.passage for span in split_for_search(structure)]
    expected = [
        sentence
        for section in structure.sections
        for group in section.groups
        for sentence in group.sentences
    ]
    assert [sentence for passage in passages for sentence in passage.sentences] == expected
    assert len(passages) > 3
    for passage in passages:
        assert passage.word_count <= MAX_UNIT_WORDS
        assert len({block.section for block in passage.blocks}) == 1


def test_later_parts_of_a_long_list_have_its_lead_in():
    first, *later, other = split_for_search(build_structure(LONG_TEXT_BY_NAME["list"]))
    assert first.passage.text.startswith(LEAD_IN)
    assert {span.lead_in for span in later} == {LEAD_IN}
    assert first.lead_in == other.lead_in == ""


@pytest.mark.parametrize("name", LONG_TEXT_BY_NAME)
def test_proposed_spans_are_distinct_and_cover_every_sentence(name):
    texts = [span.text for span in propose_spans(build_structure(LONG_TEXT_BY_NAME[name]))]
    assert len(texts) == len(set(texts))
    assert [rule for rule in RULES if not any(rule in text for text in texts)] == []
