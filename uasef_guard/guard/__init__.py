"""The front doors for a model or a function, and the hand-over to a human."""
