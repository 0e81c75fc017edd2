"""`faqgen doctor`."""

import pytest
from sqlalchemy import inspect

from plugin.store.engine import create_database_engine
from tests.serving import build_isolated_environment, launch_faqgen, run_faqgen_process


def test_doctor_passes_on_a_complete_installation(tmp_path, models):
    result = run_faqgen_process("doctor", cwd=tmp_path)
    assert result.returncode == 0
    assert "FAIL" not in result.stdout


@pytest.mark.slow
def test_doctor_explains_how_to_install_missing_dependencies(tmp_path, monkeypatch):
    monkeypatch.delenv("FAQGEN_MODELS", raising=False)
    (tmp_path / ".env").write_text("FAQGEN_MODELS=elsewhere\nOTHER_SETTING=1\n")
    result = run_faqgen_process("doctor", cwd=tmp_path, PATH=str(tmp_path))
    models_line, tesseract_line, _, redis_line = result.stdout.splitlines()
    assert result.returncode == 1
    assert models_line.startswith(f"FAIL  Models: {tmp_path}/elsewhere lacks")
    assert tesseract_line.startswith("FAIL  Tesseract") and "install" in tesseract_line
    assert redis_line.startswith("FAIL  Redis") and "install" in redis_line


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_doctor_connects_to_the_servers_and_creates_nothing(tmp_path, database_url, redis_url):
    environment = build_isolated_environment(tmp_path / "home")
    environment["FAQGEN_MODELS"] = tmp_path / "models"

    def get_database_and_redis_lines(**settings):
        with launch_faqgen("doctor", **environment | settings) as doctor:
            doctor.process.wait(60)
            return doctor.output.splitlines()[2:]

    assert [line[:4] for line in get_database_and_redis_lines()] == ["ok  "] * 2
    database_line, redis_line = get_database_and_redis_lines(
        FAQGEN_DATABASE_URL=database_url, FAQGEN_REDIS_URL=redis_url
    )
    assert database_line.startswith("ok    Database: PostgreSQL")
    assert redis_line.startswith("ok    Redis")
    database_line, redis_line = get_database_and_redis_lines(
        FAQGEN_DATABASE_URL=f"postgresql://app:hunter2@/faqs?host={tmp_path}",
        FAQGEN_REDIS_URL=f"unix://:hunter2@{tmp_path}/nothing.sock",
    )
    assert database_line.startswith("FAIL  Database") and redis_line.startswith("FAIL  Redis")
    assert "hunter2" not in database_line + redis_line

    assert not any(tmp_path.iterdir())
    engine = create_database_engine(database_url)
    assert not inspect(engine).get_table_names()
    engine.dispose()
