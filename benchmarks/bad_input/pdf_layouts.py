"""Generate PDF files with random columns, lists and tables, some at extreme sizes and positions."""

import re
from random import Random

from benchmarks.bad_input.file_builders import build_pdf, build_pdf_text
from benchmarks.bad_input.grammar import expand_template

MEDIA_BOXES = (*["0 0 612 792"] * 6, "0 0 1 1", "0 0 0 0", "612 792 0 0", "-99 -99 14400 900")
MATRICES = ("0 1 -1 0 612 0", "-1 0 0 1 612 0", "1 0 0 0 0 9", "1 .3 0 1 0 0", "999 0 0 999 0 0")
FONT_SIZES = (*[11] * 12, 6, 9, 14, 24, 0, 0.01, -11, 900)
PROSE = "The staff must send the form to the office and "


def generate_pdf(rng: Random) -> bytes:
    header = build_pdf_text(expand_template("«text»", rng), 72, 770, 9)
    pages = [
        header + build_pdf_text(str(number), 300, 20, 9) + generate_page(rng)
        for number in range(1, rng.randint(2, 5))
    ]
    return build_pdf(pages, rng.choice(MEDIA_BOXES), rng.choice((0, 0, 0, 90, 180, 45)))


def convert_text_to_pdf(text: str) -> bytes:
    """Return `text` as one tall page. A tab starts a column, and `|` starts one with borders."""
    commands = []
    for row, line in enumerate(text.split("\n")):
        for column, cell in enumerate(re.split(r"[\t|]", line)):
            x, y = 20 + 60 * column, 99_000 - 4 * row
            commands.append(build_pdf_text(cell, x, y, 3))
            commands += [f"{x - 1} {y - 1} 60 4 re S\n"] * ("|" in line)
    return build_pdf(["".join(commands)], "0 0 99999 99999")


def generate_page(rng: Random) -> str:
    commands, top = "", 740.0
    for _ in range(rng.randint(0, 5)):
        region_commands, height = generate_region(rng, top)
        matrix = rng.choice(MATRICES) if rng.random() < 0.1 else "1 0 0 1 0 0"
        commands += f"q {matrix} cm\n{region_commands}Q\n"
        top -= height + rng.choice((0, 8, 20, 20, 150, -30))
    return commands


def generate_region(rng: Random, top: float) -> tuple[str, float]:
    """Return the commands and the height of a random grid of text: a paragraph, list or table."""
    row_count, column_count = rng.randint(1, 6), rng.choice((1, 1, 2, 3, 5))
    size, has_borders = rng.choice(FONT_SIZES), rng.random() < 0.4
    width, leading = 480 / column_count, rng.choice((13, 13, 18, 30, 1))
    template = rng.choice(
        ("«text»", "«marker»«text»", "«word»", PROSE[: 99 // column_count] + "«token»")
    )
    commands = ""
    for row in range(row_count):
        font = rng.choice((0, 0, 0, 1, 2, 3))
        for column in range(column_count):
            x, y = 60 + column * width, top - row * leading
            if rng.random() < 0.9:
                text = expand_template(template, rng)[:150]
                commands += build_pdf_text(text, x + rng.choice((0, 0, 0, 18)), y, size, font)
            if has_borders and rng.random() < 0.9:
                commands += f"{x - 3} {y - 3} {width * rng.choice((1, 1, 2, 0))} {leading} re S\n"
            elif rng.random() < 0.1:
                commands += f"{x - 9} {y} {rng.choice((3, width))} 3 re f\n"
    return commands, row_count * leading
