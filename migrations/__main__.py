"""Generate a migration from the difference between the ORM models and the head revision."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from alembic import command
from alembic.script import ScriptDirectory

from plugin.store.engine import build_alembic_config, create_database_engine, migrate_database

with TemporaryDirectory() as directory:
    engine = create_database_engine(f"sqlite:///{Path(directory) / 'scratch.db'}")
    migrate_database(engine)
    with engine.begin() as connection:
        config = build_alembic_config(connection)
        next_revision = int(ScriptDirectory.from_config(config).get_current_head() or 0) + 1
        command.revision(config, sys.argv[1], autogenerate=True, rev_id=f"{next_revision:04}")
