"""The `faqgen mine` command."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Literal

import click

from pipeline.exporters import EXPORTERS
from pipeline.models.catalog import SPAN_READER
from pipeline.readers.errors import UnreadableDocument
from plugin.cli.console import print_to_stderr, show_progress
from plugin.cli.generate import INPUT_PATH, format_option, parse_count
from plugin.cli.setup import ensure_models
lazy from connectors.forum_exports.reader import read_forum_export
lazy from pipeline.exporters.mining_report import render_report_page
lazy from pipeline.mining.mine import mine_threads
lazy from pipeline.models.loader import LIGHT_MODEL_SPECS, load_models


@click.command("mine")
@click.argument("path", metavar="EXPORT", type=INPUT_PATH)
@click.option(
    "--count",
    metavar="N|all",
    type=parse_count,
    help="How many entries.  [default: 10 to 50, by the forum's size]",
)
@format_option
@click.option("--site-url", default="", metavar="URL", help="For links, where the export has none.")
@click.option(
    "--report",
    type=click.Path(path_type=Path, dir_okay=False, writable=True),
    help="Also write the maintainer report to this file, as HTML.",
)
def mine_export(
    path: Path,
    count: int | Literal["all"] | None,
    format_name: str,
    site_url: str,
    report: Path | None,
) -> None:
    """Print an FAQ from a Slack, Stack Exchange, Discourse, Piazza, CSV or JSON Lines export."""
    if report and not report.parent.is_dir():
        raise click.BadParameter(f"There is no directory {report.parent}.", param_hint="--report")
    try:  # the export is parsed lazily, so a parse error can also be raised during mining
        export = read_forum_export(path, path.name, site_url)
        models = load_models(ensure_models(*LIGHT_MODEL_SPECS, SPAN_READER), ensure_models)
        with show_progress() as progress:
            mining_result = mine_threads(
                export.threads, export.title, models, count, progress=progress
            )
    except UnreadableDocument as error:
        print_to_stderr(f"{path}: {error.reason}")
        sys.exit(1)
    result = replace(
        mining_result.faq_set, warnings=(*export.warnings, *mining_result.faq_set.warnings)
    )
    for chunk in EXPORTERS[format_name]([(path.name, result)]):
        print(chunk, end="", flush=True)
    for warning in result.warnings:
        print_to_stderr(f"{path}: warning: {warning}")
    if report:
        try:
            report.write_text(render_report_page(mining_result), encoding="utf-8")
        except OSError as error:
            raise click.ClickException(f"{report}: cannot be written: {error.strerror}.") from None
