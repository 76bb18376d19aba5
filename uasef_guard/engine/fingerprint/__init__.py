"""A fingerprint of the user's own code: the same in every process, and different after any edit of it."""

from uasef_guard.engine.fingerprint.code import NO_CODE, Code, code_of

__all__ = ["NO_CODE", "Code", "code_of"]
