"""Measure how reading time and memory grow when a document is ten times as long, on Linux.

python -m benchmarks.reading_scale [--formats EXTENSION...]
python -m benchmarks.reading_scale --baseline CHECKOUT [PDF...]
"""

import argparse
import io
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from email.message import EmailMessage
from itertools import batched
from pathlib import Path
from statistics import median

import odfdo
import openpyxl
import pptx

from benchmarks.bad_input.file_builders import (
    build_docx,
    build_pdf,
    build_pdf_text,
    build_word_paragraph,
)
from pipeline.readers.read import read_document

SECTION_COUNT, ROW_COUNT, SCALE_FACTOR = 40, 300, 10
MAX_RATIO = 2 * SCALE_FACTOR  # quadratic growth would give 100
MIN_MEGABYTES = 1  # the allocator can serve a smaller amount from memory that it already has
BASELINE_RUN_COUNT = 9
SECTIONS_PER_PAGE, ROWS_PER_PAGE = 5, 40
PRELOADED_MODULES = [
    *("odfdo", "openpyxl", "pptx", "xlfmt"),
    *(f"pipeline.readers.{name}" for name in ("read", "pdf.reader", "docx", "odt", "markdown")),
]
COLUMN_NAMES = ("Room", "Daily fee", "Seats", "Booking")

# Runs with a checkout as its working directory, and prints the CPU seconds for each input path.
TIMING_PROGRAM = """
import gc, pathlib, sys, time
from pipeline.readers.read import read_document
for line in sys.stdin:
    data = pathlib.Path(line.strip()).read_bytes()
    gc.collect()
    start = time.process_time()
    read_document(data, "sample.pdf")
    print(time.process_time() - start, flush=True)
"""

type Measurement = tuple[float, float]  # CPU seconds, and the growth of peak memory in MB


@dataclass(frozen=True)
class Sample:
    """The content of a generated document, which has either sections or a table."""

    sections: Sequence[tuple[str, Sequence[str]]] = ()  # (heading, sentences)
    rows: Sequence[Sequence[str]] = ()  # the first is the header


def build_prose_sample(scale: int) -> Sample:
    def list_sentences(number: int) -> list[str]:
        return [
            f"Staff on floor {floor} of building {number} can book a room for up to two hours."
            for floor in range(6)
        ]

    numbers = range(SECTION_COUNT * scale)
    return Sample(sections=[(f"Building {number}", list_sentences(number)) for number in numbers])


def build_table_sample(scale: int) -> Sample:
    rows = [
        (f"Room {number}", f"${number + 5}", str(number % 9 + 2), f"Ask at desk {number}")
        for number in range(ROW_COUNT * scale)
    ]
    return Sample(rows=[COLUMN_NAMES, *rows])


def list_grid_rows(sample: Sample) -> Sequence[Sequence[str]]:
    """Return `sample` as spreadsheet rows. A heading or paragraph is a row of one cell."""
    return sample.rows or [
        [text] for heading, sentences in sample.sections for text in (heading, " ".join(sentences))
    ]


def write_pdf(sample: Sample) -> bytes:
    pages = [
        "".join(
            build_pdf_text(heading, 72, 700 - 125 * index, size=14, font=1)
            + "".join(
                build_pdf_text(sentence, 72, 680 - 125 * index - 14 * line)
                for line, sentence in enumerate(sentences)
            )
            for index, (heading, sentences) in enumerate(sections)
        )
        for sections in batched(sample.sections, SECTIONS_PER_PAGE, strict=False)
    ]
    for rows in batched(sample.rows[1:], ROWS_PER_PAGE, strict=False):
        pages.append(
            "".join(
                f"{72 + 115 * column} {706 - 15 * index} 115 15 re S\n"
                + build_pdf_text(cell, 76 + 115 * column, 710 - 15 * index, 9, int(index == 0))
                for index, row in enumerate([sample.rows[0], *rows])
                for column, cell in enumerate(row)
            )
        )
    return build_pdf(pages)


def write_docx(sample: Sample) -> bytes:
    body = "".join(
        f"<w:p><w:r><w:rPr><w:b/></w:rPr><w:t>{heading}</w:t></w:r></w:p>"
        + build_word_paragraph(" ".join(sentences))
        for heading, sentences in sample.sections
    )
    rows = "".join(
        f"<w:tr>{''.join(f'<w:tc>{build_word_paragraph(cell)}</w:tc>' for cell in row)}</w:tr>"
        for row in sample.rows
    )
    return build_docx(body or f"<w:tbl>{rows}</w:tbl>")


def write_pptx(sample: Sample) -> bytes:
    presentation, buffer = pptx.Presentation(), io.BytesIO()
    for heading, sentences in sample.sections:
        slide = presentation.slides.add_slide(presentation.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = heading, "\n".join(sentences)
    if sample.rows:
        shapes = presentation.slides.add_slide(presentation.slide_layouts[6]).shapes
        table = shapes.add_table(len(sample.rows), len(COLUMN_NAMES), 0, 0, 10**6, 10**6).table
        texts = (text for row in sample.rows for text in row)
        for cell, text in zip(table.iter_cells(), texts, strict=True):
            cell.text = text
    presentation.save(buffer)
    return buffer.getvalue()


def write_xlsx(sample: Sample) -> bytes:
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in list_grid_rows(sample):
        workbook.worksheets[0].append(list(row))
    workbook.save(buffer)
    return buffer.getvalue()


def write_odt(sample: Sample) -> bytes:
    document, buffer = odfdo.Document("text"), io.BytesIO()
    for heading, sentences in sample.sections:
        document.body.extend([odfdo.Header(1, heading), odfdo.Paragraph(" ".join(sentences))])
    if sample.rows:
        cell_template = "<table:table-cell><text:p>{}</text:p></table:table-cell>"
        rows = "".join(
            f"<table:table-row>{''.join(map(cell_template.format, row))}</table:table-row>"
            for row in sample.rows
        )
        document.body.append(odfdo.Element.from_tag(f"<table:table>{rows}</table:table>"))
    document.save(buffer)
    return buffer.getvalue()


def write_csv(sample: Sample) -> bytes:
    return "\n".join(",".join(row) for row in list_grid_rows(sample)).encode()


def write_html(sample: Sample) -> bytes:
    body = "".join(
        f"<h2>{heading}</h2>\n<p>{' '.join(sentences)}</p>\n"
        for heading, sentences in sample.sections
    )
    rows = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>\n" for row in sample.rows)
    return (body or f"<table>{rows}</table>").encode()


def write_mime(sample: Sample) -> bytes:
    message = EmailMessage()
    message.set_content(write_html(sample).decode(), subtype="html")
    return message.as_bytes()


def write_markdown(sample: Sample) -> bytes:
    lines = [f"## {heading}\n\n{' '.join(sentences)}\n" for heading, sentences in sample.sections]
    if sample.rows:
        rows = [sample.rows[0], ["---"] * len(COLUMN_NAMES), *sample.rows[1:]]
        lines += (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join(lines).encode()


WRITER_BY_EXTENSION: dict[str, Callable[[Sample], bytes]] = {
    "pdf": write_pdf,
    "docx": write_docx,
    "pptx": write_pptx,
    "xlsx": write_xlsx,
    "odt": write_odt,
    "csv": write_csv,
    **dict.fromkeys(("html", "xml"), write_html),
    **dict.fromkeys(("mhtml", "eml"), write_mime),
    **dict.fromkeys(("md", "mdx", "txt"), write_markdown),
}


def get_peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure_reading(data: bytes, name: str, warmup_data: bytes, last_text: str) -> Measurement:
    """Read `data` after `warmup_data`, and check for `last_text`. Call it in a new process."""
    read_document(warmup_data, name)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the current resident size
    start_megabytes, start_seconds = get_peak_megabytes(), time.process_time()
    text = read_document(data, name).text
    if last_text not in text:
        raise ValueError(f"The text of {name} lacks its last words, {last_text!r}.")
    return time.process_time() - start_seconds, get_peak_megabytes() - start_megabytes


def measure_sample(sample: Sample, extension: str) -> Measurement:
    write_file = WRITER_BY_EXTENSION[extension]
    warmup_sample = Sample(sample.sections[:2], sample.rows[:3])
    last_text = list_grid_rows(sample)[-1][-1][-40:]
    arguments = write_file(sample), f"sample.{extension}", write_file(warmup_sample), last_text
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as executor:
        return executor.submit(measure_reading, *arguments).result()


def report_growth(extensions: Sequence[str]) -> bool:
    """Print a row for each format and content. Return False if a ratio exceeds `MAX_RATIO`."""
    multiprocessing.set_forkserver_preload(PRELOADED_MODULES)
    is_linear = True
    print("| Format | Content | Seconds at 10× | Time ratio | MB at 10× | Memory ratio |")
    print("|---|---|---|---|---|---|")
    for extension in extensions:
        for content, build_sample in (("prose", build_prose_sample), ("table", build_table_sample)):
            base_seconds, base_megabytes = measure_sample(build_sample(1), extension)
            seconds, megabytes = measure_sample(build_sample(SCALE_FACTOR), extension)
            time_ratio = seconds / base_seconds
            memory_ratio = megabytes / max(base_megabytes, MIN_MEGABYTES)
            is_linear &= max(time_ratio, memory_ratio) <= MAX_RATIO
            print(
                f"| {extension} | {content} | {seconds:.2f} | {time_ratio:.1f} "
                f"| {megabytes:.1f} | {memory_ratio:.1f} |",
                flush=True,
            )
    return is_linear


def start_timing_process(checkout: Path) -> subprocess.Popen[str]:
    command = [sys.executable, "-c", TIMING_PROGRAM]
    return subprocess.Popen(
        command, cwd=checkout, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def measure_seconds(process: subprocess.Popen[str], path: Path) -> float:
    assert process.stdin and process.stdout
    print(path.resolve(), file=process.stdin, flush=True)
    return float(process.stdout.readline())


def compare_pdf_times(baseline: Path, pdf_paths: Sequence[Path]) -> bool:
    """Print each PDF's time here and in `baseline`. Return False if the total here is higher."""
    old_times, new_times = [], []
    with (
        tempfile.TemporaryDirectory() as directory,
        start_timing_process(baseline) as old_process,
        start_timing_process(Path(__file__).parents[1]) as new_process,
    ):
        paths = [Path(directory, "prose.pdf"), Path(directory, "table.pdf"), *pdf_paths]
        paths[0].write_bytes(write_pdf(build_prose_sample(1)))
        paths[1].write_bytes(write_pdf(build_table_sample(1)))
        for path in paths:
            # The checkouts alternate, so that a change in the machine's load affects both.
            processes = (old_process, new_process) * BASELINE_RUN_COUNT
            durations = [measure_seconds(process, path) for process in processes]
            old_times.append(median(durations[0::2]))
            new_times.append(median(durations[1::2]))
    print("| File | Baseline seconds | Seconds | Ratio |\n|---|---|---|---|")
    for name, old_seconds, new_seconds in [
        *zip((path.name for path in paths), old_times, new_times, strict=True),
        ("All", sum(old_times), sum(new_times)),
    ]:
        ratio = new_seconds / old_seconds
        print(f"| {name} | {old_seconds:.2f} | {new_seconds:.2f} | {ratio:.2f} |")
    return sum(new_times) <= sum(old_times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=list(WRITER_BY_EXTENSION))
    parser.add_argument("--baseline", type=Path, help="another checkout, to compare PDF times with")
    parser.add_argument("pdf_paths", nargs="*", type=Path, help="more PDFs for --baseline")
    arguments = parser.parse_args()
    if arguments.baseline:
        has_passed = compare_pdf_times(arguments.baseline, arguments.pdf_paths)
    else:
        has_passed = report_growth(arguments.formats or list(WRITER_BY_EXTENSION))
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
