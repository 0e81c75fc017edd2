from dataclasses import replace

import pytest

from connectors.contract import PostedEntry, Posting
from connectors.wordpress.connector import WordPressConnector
from connectors.wordpress.settings import WordPressSettings
from pipeline.faq import Citation, Faq
from pipeline.rich_text import RichText
from tests.connectors.wordpress.local_site import SECRET, run_wordpress


@pytest.fixture(scope="session")
def running_wordpress():
    with run_wordpress() as site:
        yield site


@pytest.fixture
def site(running_wordpress):
    """The WordPress site, with no posts and with the faqgen plugin installed."""
    running_wordpress.reset()
    return running_wordpress


@pytest.fixture
def environment(site):
    return {
        "FAQGEN_WORDPRESS_URL": site.url,
        "FAQGEN_WORDPRESS_USER": "faqgen",
        "FAQGEN_WORDPRESS_TOKEN": site.tokens["faqgen"],
        "FAQGEN_WORDPRESS_WEBHOOK_SECRET": SECRET,
    }


@pytest.fixture
def create_connector(environment):
    """A factory for a standalone connector. Keyword arguments override its settings."""

    def create_with_overrides(**overrides):
        fields = {
            name.removeprefix("FAQGEN_WORDPRESS_").lower(): value
            for name, value in environment.items()
        }
        return WordPressConnector(WordPressSettings(_env_file=None, **fields | overrides))

    return create_with_overrides


class OutboxRow:
    """Simulates the outbox for one post: stores its receipt and the saved manual edits."""

    def __init__(self, connector, post, posting_id="0123456789abcdef", **target):
        self.connector, self.receipt, self.saved_edits = connector, {}, []
        target = {"post": post.id, **target}
        self.posting = Posting(
            posting_id, target, {}, title="Basics", rescue=self.saved_edits.append
        )

    def publish_answers(self, *answers, reviewed=True):
        entries = []
        for rank, answer in enumerate(answers, 1):
            rich_text = answer if isinstance(answer, RichText) else RichText(answer)
            text = rich_text.text
            citations = (Citation(text, 0, len(text), 3, "Rules"),)
            faq = Faq(
                rank, f"Rule {rank}?", text, "", 1, "", "specific", None, "generated", citations
            )
            faq = replace(faq, answer_markdown=rich_text.markdown)
            url = "https://example.org/rules.pdf?a[]=1&b=2"
            entries.append(PostedEntry(str(rank), faq, reviewed, "Handbook", url))
        self.publish_entries(entries)

    def publish_entries(self, entries):
        posting = replace(self.posting, receipt=dict(self.receipt), entries=tuple(entries))
        self.connector.post(posting, self.receipt.update)


@pytest.fixture
def create_outbox_row(create_connector):
    return lambda post, connector=None, **options: OutboxRow(
        connector or create_connector(), post, **options
    )
