"""Write anonymized evaluation sheets, and load the scores that a judge gave them.

A sheet does not name the system that produced it. For each `NAME.md`, the judge writes
`NAME.verdicts`, with one line per item: its number, a score and an optional reason.
"""

import argparse
import json
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pipeline.document import Document
from pipeline.readers.read import read_document

# No model is trained or tuned on these documents.
HELD_OUT_DOCUMENTS = (
    "travel_program_guide.pdf",
    "lipsync_user_guide.pdf",
    "ethical_conduct_standards_long.pdf",
    "two_column_paper.pdf",
    "significant_change_policy.docx",
    "github_privacy_statement.md",
    "wikipedia_duck.html",
    "tts_leave_policy.md",
)
# One model-written document per domain.
SYNTHETIC_DOCUMENT_PATHS = sorted((Path(__file__).parent / "documents").glob("*.md"))


@dataclass(frozen=True)
class EvaluationSheet:
    system: str
    file_name: str
    document: Document
    items: list[tuple[str, str]]  # (heading, text)


@dataclass(frozen=True)
class SheetScores:
    system: str
    file_name: str
    item_count: int
    scores: dict[int, float]  # by item number, starting at 1


def read_document_file(path: Path) -> Document:
    return read_document(path.read_bytes(), path.name)


def write_sheets(sheets: Iterable[EvaluationSheet], work_directory: Path) -> None:
    work_directory.mkdir(parents=True)
    sheet_metadata = {}
    for number, sheet in zip(random.sample(range(100, 1000), 900), sheets, strict=False):
        source_path = work_directory / f"{Path(sheet.file_name).stem}.txt"
        source_path.write_text(sheet.document.text, encoding="utf-8")
        header = f"# {sheet.document.title}\n\nThe document's text is in {source_path.name}.\n"
        body = "".join(
            f"\n## {item_number}. {heading}\n\n{text}\n"
            for item_number, (heading, text) in enumerate(sheet.items, 1)
        )
        (work_directory / f"list-{number}.md").write_text(header + body, encoding="utf-8")
        sheet_metadata[f"list-{number}"] = (sheet.system, sheet.file_name, len(sheet.items))
    (work_directory / "key.json").write_text(json.dumps(sheet_metadata))


def load_scores(work_directory: Path) -> Iterator[SheetScores]:
    sheet_metadata = json.loads((work_directory / "key.json").read_text())
    for sheet_name, (system, file_name, item_count) in sheet_metadata.items():
        text = (work_directory / f"{sheet_name}.verdicts").read_text(encoding="utf-8")
        lines = (line.split() for line in text.splitlines() if line.strip())
        yield SheetScores(
            system, file_name, item_count, {int(fields[0]): float(fields[1]) for fields in lines}
        )


def run_evaluation_cli(
    description: str | None,
    build_sheets: Callable[[Path], Iterable[EvaluationSheet]],
    print_scores: Callable[[list[SheetScores]], None],
) -> None:
    """Parse the command line, and run the `sheets` or the `score` subcommand."""
    parser = argparse.ArgumentParser(description=description)
    commands = parser.add_subparsers(dest="command", required=True)
    sheets_parser = commands.add_parser("sheets")
    sheets_parser.add_argument("data_directory", type=Path)
    for command in (sheets_parser, commands.add_parser("score")):
        command.add_argument("work_directory", type=Path)
    arguments = parser.parse_args()
    if arguments.command == "sheets":
        write_sheets(build_sheets(arguments.data_directory), arguments.work_directory)
    else:
        print_scores(list(load_scores(arguments.work_directory)))
