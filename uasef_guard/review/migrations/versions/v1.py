"""Tickets, their append-only history, and reviewers' tokens."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision, down_revision = "1", None


def _columns(kind: Any, names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, **options) for name in names.split()]


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "uasef_tickets",
        sa.Column("number", serial, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("request", sa.Text, unique=True),
        sa.Column("priority", sa.Integer, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("needs_human", sa.Boolean),
        *_columns(sa.Boolean, "is_open escalated marked purged", nullable=False),
        *_columns(sa.Double, "claimed_until resolved_at agent_until"),
        *_columns(sa.Text, "claimed_by reviewer verdict hazard agent"),
        *_columns(sa.Text, "tier specialty reasons facts", nullable=False),
        # Last, since SQLite reads a row up to the column that it wants.
        *_columns(sa.Text, "preview ruling decision"),
    )
    op.create_index("uasef_tickets_in_order", "uasef_tickets", ["is_open", "priority", "number"])
    op.create_index("uasef_tickets_by_tier", "uasef_tickets", ["is_open", "tier", "priority", "number"])
    op.create_index("uasef_tickets_by_resolution", "uasef_tickets", ["resolved_at", "number"])
    op.create_index("uasef_tickets_marked", "uasef_tickets", ["marked", "created_at"])
    op.create_index("uasef_tickets_of_agents", "uasef_tickets", ["agent"])
    op.create_table(
        "uasef_events",
        sa.Column("number", serial, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        *_columns(sa.Text, "ticket_id action", nullable=False),
        sa.Column("actor", sa.Text),
    )
    op.create_index("uasef_events_by_ticket", "uasef_events", ["ticket_id"])
    op.create_table(
        "uasef_tokens",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("reviewer", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("revoked_at", sa.Double),
    )
    op.create_table(
        "uasef_sessions",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER uasef_events_no_{change} BEFORE {change} ON uasef_events "
                "BEGIN SELECT RAISE(ABORT, 'the history is append-only'); END"
            )
        return
    op.execute(
        "CREATE OR REPLACE FUNCTION uasef_refuse() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE EXCEPTION 'the history is append-only'; END $$"
    )
    op.execute(
        "CREATE TRIGGER uasef_events_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON uasef_events "
        "EXECUTE FUNCTION uasef_refuse()"
    )
