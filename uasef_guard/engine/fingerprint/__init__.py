"""What a calibration or a run was made with, and whether a guard still fits it.

``stored`` compares fingerprints, and ``live`` takes a guard's. The other modules digest the user's own code.
"""

from uasef_guard.engine.fingerprint.code import NO_CODE, Code, code_of
from uasef_guard.engine.fingerprint.live import LiveFingerprint
from uasef_guard.engine.fingerprint.stored import Fingerprint

__all__ = ["NO_CODE", "Code", "Fingerprint", "LiveFingerprint", "code_of"]
