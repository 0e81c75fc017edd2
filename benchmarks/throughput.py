"""Measure the document throughput of one `faqgen serve`, and the storage that it uses.

python -m benchmarks.throughput DATA_DIRECTORY
"""

import argparse
import time
from pathlib import Path

from sqlalchemy import func, select

from benchmarks.blind_evaluation import HELD_OUT_DOCUMENTS
from benchmarks.refresh import ACTOR, ENTRY_COUNT, run_temporary_service, wait_until_done
from plugin.documents.ingestion import SourceFile, upload_document
from plugin.service import Service
from plugin.store.documents import DocumentVersion
from plugin.store.passages import IndexedSentence

WARM_UP_FILE = SourceFile("warm_up.txt", b"Parking permits cost $40 a month and renew on 1 March.")


def measure_processing_seconds(service: Service, files: list[SourceFile]) -> float:
    start = time.perf_counter()
    with service.write() as db:
        document_ids = [upload_document(db, file, ACTOR, count=ENTRY_COUNT).id for file in files]
    return max(wait_until_done(service, document_id, start) for document_id in document_ids)


def get_database_size(service: Service) -> int:
    statement = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    with service.engine.connect() as connection:
        return int(connection.exec_driver_sql(statement).scalar_one())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    document_directory = parser.parse_args().data_directory / "documents"
    files = [
        SourceFile(name, (document_directory / name).read_bytes()) for name in HELD_OUT_DOCUMENTS
    ]
    with run_temporary_service() as service:
        measure_processing_seconds(service, [WARM_UP_FILE])
        initial_bytes = get_database_size(service)
        seconds = measure_processing_seconds(service, files)
        file_bytes = sum(len(file.data) for file in files)
        derived_bytes = get_database_size(service) - initial_bytes - file_bytes
        with service.read() as db:
            word_count = db.scalar(select(func.sum(DocumentVersion.word_count)))
            sentence_count = db.scalar(select(func.count()).select_from(IndexedSentence))
    print(
        f"{len(files)} documents, {word_count:,} words, {sentence_count:,} sentences in "
        f"{seconds:.0f} s"
    )
    print(
        f"Stored: {file_bytes / 1e6:.1f} MB of files, and {derived_bytes / 1e6:.1f} MB of derived "
        "data"
    )


if __name__ == "__main__":
    main()
