"""A guard's fingerprint: all that can be seen of what shapes its drafts and scores."""

from collections.abc import Mapping
from typing import Any

from uasef_guard.calling.anatomy import SETTINGS, describe
from uasef_guard.engine.fingerprint.code import NO_CODE, Code, code_of
from uasef_guard.engine.scorer import Scorer
from uasef_guard.signals.function import FunctionSignal

DRAFTING_CODE, SCORING_CODE = "the drafting code", "the scoring code"
READING = "the reading"
# Raise this with any change that can give a reply another answer.
READING_VERSION = "2"


class Setup(dict[str, str]):
    """Texts by name. The user's code joins them only when it is needed, since reading it takes time.

    Attributes:
        is_settled: False while the code has to be read, and checked, at the guard's next use.
    """

    def __init__(self, model: Any, scorer: Scorer) -> None:
        super().__init__(scorer.describe() | describe(model, scorer.helpers))
        if scorer.compares_answers:
            self[READING] = READING_VERSION
        self.model, self.scorer, self.is_settled = model, scorer, True
        self._code: dict[str, Code] = {}

    def refresh(self) -> None:
        """Read the user's code as it is now."""
        self._read(code_of([self.model]), may_import=True)

    def read_ahead(self) -> bool:
        """The same while the program may still be loading, so that its first use has little left to read.

        Returns whether all the code is defined.
        """
        self._read(code_of([self.model], may_import=False), may_import=False)
        self.is_settled = False
        return all(code.is_settled for code in self._code.values())

    @property
    def drafting(self) -> Code:
        return self._code[DRAFTING_CODE]

    def under(self, scorer: Scorer) -> "Setup":
        """That of the same model, scored in another way."""
        other = Setup(self.model, scorer)
        other._read(self.drafting, may_import=True)
        return other

    def _read(self, drafting: Code, may_import: bool) -> None:
        scorer = self.scorer
        functions = [part.function if isinstance(part, FunctionSignal) else part for part in scorer.parts]
        roots = {SCORING_CODE: [*functions, scorer.extract]}
        roots |= {helpers_code(number): [helper] for number, helper in enumerate(scorer.helpers, 1)}
        found = {name: code_of(each, drafting, may_import) for name, each in roots.items()}
        self._code = {DRAFTING_CODE: drafting} | found
        self.update({name: code.text for name, code in self._code.items()})

    def edits(self, recorded: Mapping[str, str]) -> dict[str, str]:
        """For each kind of code that is not as recorded, a phrase that names what changed."""
        edits = {}
        for name, code in self._code.items():
            if recorded.get(name, code.text) != code.text:
                changed = code.changed_since(recorded[name])
                listed = ", ".join(changed[:5]) + (" and more" if changed[5:] else "")
                edits[name] = f"another version of {name}" + (f" (changed: {listed})" if changed else "")
        return edits


def helpers_code(number: int) -> str:
    return f"helper {number}'s code"


def is_code(name: str) -> bool:
    return name.endswith(" code")


def unrecorded(recorded: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """What shapes scores now, and is missing from a file of an earlier release."""
    shaping = [name for name in now if name.endswith(SETTINGS) or (is_code(name) and now[name] != NO_CODE)]
    return [name for name in shaping if name not in recorded]
