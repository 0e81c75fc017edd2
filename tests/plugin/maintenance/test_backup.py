"""`faqgen backup`, `faqgen restore` and `faqgen resume`."""

import gzip
import shutil
import stat
from dataclasses import replace
from importlib.resources import files

from sqlalchemy import delete, select, text, update

from plugin.access.audience import set_document_public_page
from plugin.access.policy import Viewer
from plugin.accounts.api_tokens import create_token, list_tokens, revoke_token
from plugin.accounts.invitations import create_invitation
from plugin.accounts.users import remove_user, set_password
from plugin.documents.ingestion import SourceFile, upload_document
from plugin.maintenance.backup import compute_batch_size
from plugin.qa.answer_cache import build_query
from plugin.qa.service import AnswerService
from plugin.store.accounts import Role, UserSession
from plugin.store.base import Base, get_utc_now
from plugin.store.documents import StoredDocument
from plugin.store.engine import create_database_engine, get_database_revision
from plugin.store.jobs import WorkerHeartbeat
from plugin.store.passages import IndexedPassage
from plugin.web.app import create_app
from tests.service import create_postgres_database, on_both_databases
from tests.serving import invoke_cli
from tests.web import create_signed_in_client, create_test_user, sign_in

FUTURE_MIGRATION_TEMPLATE = """
from alembic import op
revision, down_revision = "9999", "{}"
def upgrade():
    op.execute("ALTER TABLE versions RENAME COLUMN file_name TO heading")
"""


def dump_tables(engine):
    """Return the rows of every table by table name, except sessions, which a restore deletes."""
    with engine.connect() as connection:
        return {
            name: connection.execute(select(table).order_by(*table.primary_key)).all()
            for name, table in Base.metadata.tables.items()
            if name != UserSession.__tablename__
        }


def upload_file(service, name, data=b"Lockers are free."):
    with service.write() as db:
        return upload_document(db, SourceFile(name, data), "reviewer").id


def get_search_results_html(client, query):
    """Return the dashboard without its side panel, which links to documents whatever `query` is."""
    return client.get("/admin", query_string={"q": query}).text.partition("<aside")[0]


def insert_empty_passage(service, document_id):
    """Insert a passage with no text, and return the id that the database generates for it."""
    passage = IndexedPassage(
        document_id=document_id,
        version_id="",
        topic="",
        text="",
        section=[],
        passage_index=0,
    )
    with service.write() as db:
        db.add(passage)
    return passage.id


def test_round_trip_from_sqlite_through_postgresql_preserves_all_rows(
    service, add_document, cached_models, postgres_url, tmp_path
):
    create_test_user(service, "reviewer")
    create_app(service)  # creates the cookie secret
    policy_id, binary_id = add_document(), upload_file(service, "odd ☃.bin", bytes(range(256)))
    with service.write() as db:
        # Create a reference cycle, so that no insertion order satisfies the foreign keys.
        for document_id, other_id in ((policy_id, binary_id), (binary_id, policy_id)):
            db.execute(
                update(StoredDocument)
                .filter_by(id=document_id)
                .values(similar_document_id=other_id, requested_entry_count=5)
            )

    source_url = service.settings.database_url
    question_by_target_url = {
        create_postgres_database(postgres_url, "restored"): "Can I carry over annual leave?",
        f"sqlite:///{tmp_path / 'restored.db'}": "How much does a parking permit cost?",
    }
    for target_url, question in question_by_target_url.items():
        invoke_cli("backup", "backup.gz", "--overwrite", database_url=source_url)
        invoke_cli("restore", "backup.gz", database_url=target_url)
        invoke_cli("resume", "--all", database_url=target_url)
        expected_rows = dump_tables(service.engine)
        service, source_url = (
            replace(service, engine=create_database_engine(target_url)),
            target_url,
        )
        assert dump_tables(service.engine) == expected_rows

        client = create_signed_in_client(create_app(service), "reviewer")
        assert policy_id in get_search_results_html(client, "permits")
        assert policy_id not in get_search_results_html(client, "zebras")
        query = build_query(question, Viewer("reviewer", is_reviewer=True), private=False)
        assert AnswerService(service, cached_models).answer_query(query).is_answered
        upload_file(service, f"{len(expected_rows['documents'])}.txt")
        max_passage_id = max(row.id for row in expected_rows["passages"])
        assert insert_empty_passage(service, binary_id) > max_passage_id
        service.engine.dispose()
    for file_name in ("backup.gz", "restored.db"):
        assert stat.S_IMODE((tmp_path / file_name).stat().st_mode) == 0o600


@on_both_databases
def test_backup_is_a_consistent_snapshot_and_restore_is_atomic(service, tmp_path, monkeypatch):
    upload_file(service, "first.txt")
    rows_at_backup = dump_tables(service.engine)

    def write_during_backup(connection, table):
        if table.name == "versions":
            upload_file(service, "concurrent.txt")
        return compute_batch_size(connection, table)

    monkeypatch.setattr("plugin.maintenance.backup.compute_batch_size", write_during_backup)
    invoke_cli("backup", "valid.gz")
    backup_bytes, current_rows = (tmp_path / "valid.gz").read_bytes(), dump_tables(service.engine)
    assert current_rows != rows_at_backup
    assert "--overwrite" in invoke_cli("backup", "valid.gz", exit_code=1)
    assert "--replace" in invoke_cli("restore", "valid.gz", exit_code=1)

    future_records = gzip.decompress(backup_bytes).replace(b'"revision": "', b'"revision": "9')
    for data, expected_error in [
        (b"%PDF-1.7", "not a faqgen backup"),
        (backup_bytes[:-6] + bytes(6), "damaged"),
        (gzip.compress(future_records), "newer faqgen"),
    ]:
        (tmp_path / "invalid.gz").write_bytes(data)
        assert expected_error in invoke_cli("restore", "invalid.gz", "--replace", exit_code=1)
    assert dump_tables(service.engine) == current_rows

    with service.write() as db:
        db.add(WorkerHeartbeat(name="light", kind="light", activity="", seen_at=get_utc_now()))
    assert "Stop every faqgen" in invoke_cli("restore", "valid.gz", "--replace", exit_code=1)
    with service.write() as db:
        db.execute(delete(WorkerHeartbeat))
    invoke_cli("restore", "valid.gz", "--replace")
    assert dump_tables(service.engine) == rows_at_backup
    assert (tmp_path / "valid.gz").read_bytes() == backup_bytes
    assert not list(tmp_path.glob("*.partial"))


@on_both_databases
def test_restore_suspends_access_that_was_revoked_after_the_backup(app, service, tmp_path):
    users = {
        name: create_test_user(service, name, Role.ADMIN)
        for name in ("admin", "removed", "rotated")
    }
    admin, removed_client = users["admin"], create_signed_in_client(app, "removed")
    document_ids = {
        name: upload_file(service, f"{name}.txt", name.encode())
        for name in ("published", "unpublished")
    }
    with service.write() as db:
        tokens = {name: create_token(db, admin.id, name) for name in ("active", "revoked")}
        paths = {"invitation": create_invitation(db, Role.ADMIN)}
        for name, document_id in document_ids.items():
            document = db.get_one(StoredDocument, document_id)
            set_document_public_page(db, document, True, "admin")
            paths[name] = f"/faq/{document.public_token}"

    def get_valid_grants(app):
        """Return the names of the users, tokens and paths that `app` accepts."""
        client = app.test_client()
        names = {name for name in users if sign_in(app.test_client(), name).status_code == 303}
        for name, token in tokens.items():
            headers = {"Authorization": f"Bearer {token}"}
            if client.get("/api/v1/documents", headers=headers).status_code == 200:
                names.add(name)
        return names | {name for name, path in paths.items() if client.get(path).status_code == 200}

    all_grants = get_valid_grants(app)
    assert len(all_grants) == 8
    invoke_cli("backup", "backup.gz")
    with service.write() as db:
        remove_user(db, users["removed"].id)
        set_password(db, users["rotated"].id, "another hash")
        (revoked_token,) = (token for token in list_tokens(db) if token.name == "revoked")
        revoke_token(db, revoked_token.id, admin)
        document = db.get_one(StoredDocument, document_ids["unpublished"])
        set_document_public_page(db, document, False, "admin")

    for _ in range(2):  # the second restore must not treat a suspended grant as active
        output = invoke_cli("restore", "backup.gz", "--replace")
        assert "API token “revoked” of admin" in output and "active" not in output
    assert get_valid_grants(app) == {"admin", "active", "published"}
    assert removed_client.get("/admin").status_code == 302
    assert "paused" in sign_in(app.test_client(), "removed").text
    admin_client = create_signed_in_client(app, "admin")
    assert "Account of removed (admin)" in admin_client.get("/admin/people").text
    admin_client.post("/admin/people/resume", data={"key": revoked_token.id})
    assert get_valid_grants(app) == {"admin", "active", "published", "revoked"}

    # An empty target database confirms no access grant, so the restore suspends all of them.
    new_url = f"sqlite:///{tmp_path / 'new.db'}"
    assert "faqgen resume --all" in invoke_cli("restore", "backup.gz", database_url=new_url)
    new_engine = create_database_engine(new_url)
    new_app = create_app(replace(service, engine=new_engine))
    new_app.jinja_env.bytecode_cache = app.jinja_env.bytecode_cache
    assert not get_valid_grants(new_app)
    output = invoke_cli("resume", "removed", "unknown", database_url=new_url, exit_code=1)
    assert "not paused" in output
    invoke_cli("resume", "Admin", database_url=new_url)
    assert get_valid_grants(new_app) == {"admin"}
    invoke_cli("resume", "--all", database_url=new_url)
    assert get_valid_grants(new_app) == all_grants - {"invitation"}
    new_engine.dispose()


def test_restore_applies_migrations_that_are_newer_than_the_backup(service, tmp_path, monkeypatch):
    upload_file(service, "lockers.txt")
    migrations_directory = shutil.copytree(files("migrations"), tmp_path / "migrations")
    with service.engine.connect() as connection:
        migration = FUTURE_MIGRATION_TEMPLATE.format(get_database_revision(connection))
    (migrations_directory / "versions" / "9999_future.py").write_text(migration)
    monkeypatch.setattr("plugin.store.engine.files", lambda _: migrations_directory)

    invoke_cli("backup", "backup.gz")
    invoke_cli("restore", "backup.gz", "--replace")
    with service.engine.connect() as connection:
        assert connection.scalar(text("SELECT heading FROM versions")) == "lockers.txt"
