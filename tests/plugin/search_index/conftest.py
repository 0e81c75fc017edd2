"""Fixtures that index documents without a model."""

import pytest

from pipeline.readers.read import read_document
from plugin.qa.in_memory_service import add_indexed_document
from plugin.search_index.indexer import prepare_index
from plugin.store.base import get_utc_now
from tests.pipeline.fake_models import build_fake_models


@pytest.fixture
def index_sentences():
    """A function that adds a document with one section for each of `sentences`."""

    def add_sections(service, title, sentences):
        text = "\n\n".join(f"## Rule\n\n{sentence}" for sentence in sentences)
        prepared = prepare_index(read_document(text.encode(), "rules.md"), build_fake_models())
        add_indexed_document(service, "rules.md", title, get_utc_now(), prepared)

    return add_sections
