"""The `faqgen backup`, `faqgen restore` and `faqgen resume` commands."""

from pathlib import Path
from typing import IO

import click

from plugin.cli.console import open_cli_service, print_to_stderr
lazy from plugin.accounts.suspension import AccessGrant, list_suspended_grants, resume_grants
lazy from plugin.accounts.users import compute_name_key
lazy from plugin.maintenance.backup import create_backup
lazy from plugin.maintenance.restore import restore_backup
lazy from plugin.service import open_database
lazy from plugin.settings import Settings
lazy from plugin.store.engine import create_database_engine

RESUME_INSTRUCTIONS = """\
Next, run `faqgen resume KEY...` for those that should work, or do so under People.
If nothing was revoked since the backup, as in a move, run `faqgen resume --all`.
For someone who has changed their password since, run `faqgen users reset-password NAME` instead."""


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
def back_up_database(file: Path, overwrite: bool) -> None:
    """Save the whole database to FILE. The service may keep running."""
    settings = Settings()
    engine = create_database_engine(settings.effective_database_url)
    create_backup(engine, file, overwrite=overwrite)
    print_to_stderr(f"Saved {file} ({file.stat().st_size / 1e6:,.1f} MB). Keep it private.")
    if (trained_directory := settings.model_setup.trained_directory).exists():
        print_to_stderr(f"The backup excludes trained weights. Copy {trained_directory} too.")


@click.command("restore")
@click.argument("file", type=click.File("rb"))
@click.option("--replace", is_flag=True, help="Delete the current contents of the database.")
def restore_database(file: IO[bytes], replace: bool) -> None:
    """Restore the database from the backup FILE (- for stdin). Stop the service first."""
    suspended_grants = restore_backup(open_database(Settings()), file, replace=replace)
    print_to_stderr(
        f"Restored {file.name}. Everyone is signed out, and open invitations have ended."
    )
    print_to_stderr("Repeat any document deletion that was made after the backup.")
    if suspended_grants:
        print_suspended_grants(suspended_grants)


@click.command("resume")
@click.argument("keys", metavar="[KEY]...", nargs=-1)
@click.option(
    "--all", "resume_all", is_flag=True, help="Resume all, if nothing was revoked since the backup."
)
def resume_access(keys: tuple[str, ...], resume_all: bool) -> None:
    """Resume accounts, API tokens, public pages and audiences that a restore paused.

    Without arguments, list the paused ones.
    """
    with open_cli_service() as service, service.write() as db:
        selected_keys = (
            {grant.key for grant in list_suspended_grants(db)}
            if resume_all
            else set(map(compute_name_key, keys))
        )
        resume_grants(db, selected_keys)
        remaining_grants = list_suspended_grants(db)
    if selected_keys:
        print_to_stderr(f"Resumed {len(selected_keys)}.")
    if remaining_grants:
        print_suspended_grants(remaining_grants)
    else:
        print_to_stderr("Nothing is paused.")


def print_suspended_grants(grants: list[AccessGrant]) -> None:
    print_to_stderr("These are paused, as they may have been revoked or changed since the backup:")
    for grant in grants:
        click.echo(f"  {grant.key:16}  {grant.label}")
    print_to_stderr(RESUME_INSTRUCTIONS)
