"""A small model answers medical questions behind a guard, live or from a recording."""
