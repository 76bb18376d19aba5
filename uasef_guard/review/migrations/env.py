"""Runs the migrations within the transaction of ``Database``, which holds the lock."""

from alembic import context

from uasef_guard.review.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
