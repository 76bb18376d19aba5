"""Alembic's scripts. A released one never changes."""
