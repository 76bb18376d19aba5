"""Room in someone's PostgreSQL that leaves their own tables alone."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from uasef_guard.review.addresses import url_of


@contextmanager
def scratch_schema(server: str) -> Iterator[str]:
    """The URL of a new schema, which is dropped afterwards."""
    url, name = url_of(server), f"uasef_scratch_{uuid.uuid4().hex}"
    engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {name}")
        try:
            yield url.update_query_dict({"options": f"-csearch_path={name}"}).render_as_string(False)
        finally:
            connection.exec_driver_sql(f"DROP SCHEMA {name} CASCADE")
