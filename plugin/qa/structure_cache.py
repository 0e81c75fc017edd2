"""Keeps the structure of recently quoted versions in memory, for building answers."""

import threading
from collections import OrderedDict

from pipeline.segmentation.structure import DocumentStructure
from plugin.store.documents import StoredDocument, load_parsed_document
from plugin.store.queries import get_current_version

MAX_CACHED_CHARACTERS = 5_000_000  # of document text; the newest entry is kept at any size

# A version's text never changes, but its title and the URL that its links resolve against can.
_structures: OrderedDict[tuple[str, str, str], DocumentStructure] = OrderedDict()
_lock = threading.Lock()


def load_structure(document: StoredDocument) -> DocumentStructure:
    """Return the structure of the current version of `document`, from its stored blocks."""
    version = get_current_version(document)
    key = (version.id, version.title, document.url)
    with _lock:
        if key in _structures:
            _structures.move_to_end(key)
            return _structures[key]
    structure = DocumentStructure(load_parsed_document(version))
    with _lock:
        _structures[key] = structure
        size = sum(len(cached.document.text) for cached in _structures.values())
        while size > MAX_CACHED_CHARACTERS and len(_structures) > 1:
            size -= len(_structures.popitem(last=False)[1].document.text)
    return structure
