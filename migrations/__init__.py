"""Alembic migrations. `python -m migrations "Add something"` generates one from the ORM models."""
