"""A real local model answering medical questions behind a guard."""
