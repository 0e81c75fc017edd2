import pytest
from safetensors.numpy import load_file

from pipeline.models.linear import LinearModel, load_linear_models
from pipeline.passage import Passage
from pipeline.readers.read import read_document
from pipeline.training.context import TrainingContext
from plugin.access.policy import get_reviewable_entry
from plugin.documents.ingestion import SourceFile, upload_document
from plugin.entries.review import EntryEdit, edit_entry
from plugin.maintenance.training_data import iter_review_rows
from plugin.store.documents import StoredDocument, save_parsed_document
from plugin.store.entries import Entry, EntryStatus
from plugin.store.queries import find_newest_version
from tests.pipeline.fake_models import build_fake_models

ITEMS = ["badge", "desk", "laptop", "locker", "phone", "screen"]
FEES = "# Fees\n\n" + "\n\n".join(f"A {item} costs $5 a month." for item in ITEMS)
EDITS = {
    "badge": EntryEdit(status=EntryStatus.APPROVED),
    "desk": EntryEdit(status=EntryStatus.REJECTED),
    "laptop": EntryEdit(question="How much is a laptop?"),
    "locker": EntryEdit(answer="Ask at reception.", status=EntryStatus.APPROVED),
    "phone": EntryEdit(),
    "screen": EntryEdit(status=EntryStatus.APPROVED),
}


@pytest.fixture
def reviewed_document_id(service):
    """The id of a document with one entry per item and `EDITS` applied. The last entry is stale."""
    parsed_document = read_document(FEES.encode(), "fees.md")
    with service.write() as db:
        document = upload_document(db, SourceFile("fees.md", FEES.encode()), "reviewer")
        version = find_newest_version(db, document.id)
        save_parsed_document(version, parsed_document)
        document.version_id = version.id
        for rank, (item, block) in enumerate(
            zip(ITEMS, parsed_document.blocks[-6:], strict=True), 1
        ):
            passage, question = Passage((block,)), f"What is a {item}?"
            entry = Entry(
                **dict.fromkeys(("question", "drafted_question"), question),
                **dict.fromkeys(("answer", "drafted_answer"), passage.text),
                **dict.fromkeys(("answer_phrase", "domain", "kind"), ""),
                document_id=document.id,
                version_id=version.id,
                rank=rank,
                score=1,
                origin="generated",
            )
            entry.set_citations(passage.citations)
            db.add(entry)
            db.flush()
            edit_entry(db, *get_reviewable_entry(db, entry.id), EDITS[item], "reviewer")
        entry.status = EntryStatus.STALE
    return document.id


def test_approvals_edits_and_rejections_become_rows(service, reviewed_document_id):
    with service.read() as db:
        rows = list(iter_review_rows(db))
    assert {row.document for row in rows} == {reviewed_document_id}
    assert {
        row.text: [(labelled.question, labelled.publishable) for labelled in row.questions]
        for row in rows
    } == {
        "A badge costs $5 a month.": [("What is a badge?", True)],
        "A desk costs $5 a month.": [("What is a desk?", False)],
        "A laptop costs $5 a month.": [
            ("How much is a laptop?", None),
            ("What is a laptop?", False),
        ],
    }


@pytest.mark.usefixtures("reviewed_document_id")
def test_critic_stays_near_the_shipped_weights_after_a_few_reviews(run_faqgen, monkeypatch, setup):
    monkeypatch.setattr(TrainingContext, "models", build_fake_models())
    result = run_faqgen("train", "critic", "--from-reviews", "--into", "out")
    assert "Trained on 3 examples" in result.stdout
    shipped = load_linear_models(setup)["critic"]
    trained = LinearModel(**load_file("out/critic.safetensors"))
    assert 0 < abs(trained.weight - shipped.weight).max() < 0.5
    assert trained.bias < shipped.bias  # two of the three questions were not publishable


@pytest.mark.parametrize(
    ("field", "value"), [("in_review", False), ("withdrawn", True), ("unverified", True)]
)
def test_private_withdrawn_or_unverified_document_is_excluded(
    run_faqgen, service, reviewed_document_id, field, value
):
    with service.write() as db:
        setattr(db.get_one(StoredDocument, reviewed_document_id), field, value)
    assert "No entry has been" in run_faqgen("train", "critic", "--from-reviews").stderr
