"""Support tickets that arrive late from a spool: add id aliases, and sort by time instead of arrival."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "2", "1"


def upgrade() -> None:
    op.create_table(
        "uasef_aliases",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("ticket_id", sa.Text, nullable=False),
    )
    for name, first in (
        ("uasef_tickets_in_order", ["is_open"]),
        ("uasef_tickets_by_tier", ["is_open", "tier"]),
    ):
        op.drop_index(name, "uasef_tickets")
        op.create_index(name, "uasef_tickets", [*first, "priority", "created_at", "number"])
