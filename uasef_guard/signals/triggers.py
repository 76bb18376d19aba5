"""Rules on the draft's words. They only ever add escalations."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from importlib import resources
from typing import Any

from pydantic import Field, field_validator

from uasef_guard.answers.normalise import composed
from uasef_guard.core.decision import Finding, Reason, Record
from uasef_guard.core.storage import digest

_TYPOGRAPHY = str.maketrans({"’": "'", "‘": "'", "_": " ", "*": "", "`": ""} | dict.fromkeys("‐‑–", "-"))
_SENTENCE_END = re.compile(r"(?<!\b[a-z]\.[a-z])(?<!\bvs)(?<!\bDr)[.!?。](?=\s|$)")
_LIST_ITEM = re.compile(r"\s*(?:[-•+]|\d+[.)])?\s")
# How far before a phrase a negation is looked for, in characters.
_REACH = 80
_MAX_WORDS = 20


@cache
def _shipped() -> dict[str, list[str]]:
    return tomllib.loads(resources.files("uasef_guard.signals").joinpath("triggers.toml").read_text("utf-8"))


def _default(name: str) -> Any:
    return Field(default_factory=lambda: tuple(_shipped()[name]), repr=False)


class Triggers(Record):
    """Lists of phrases. One that is left out keeps its default, from ``triggers.toml`` in the package.

    To add a phrase, pass ``procedures=[*Triggers().procedures, "dialysis"]``.

    Attributes:
        end_of_life: Always ``high_risk_action``.
        procedures: ``high_risk_action`` in a sentence that has one of the ``hedges``.
        hedges: Words of doubt, such as "might".
        no_evidence: The model says that it can't answer.
        negations_before: These cancel a phrase that follows them.
        fillers: Words that may stand between such a negation and the phrase.
        negations_after: These cancel a phrase that they follow.
        false_negations: These look like ``negations_before``, but cancel nothing.
    """

    model_config = Record.model_config | {"extra": "forbid"}

    end_of_life: Sequence[str] = _default("end_of_life")
    procedures: Sequence[str] = _default("procedures")
    hedges: Sequence[str] = _default("hedges")
    no_evidence: Sequence[str] = _default("no_evidence")
    negations_before: Sequence[str] = _default("negations_before")
    fillers: Sequence[str] = _default("fillers")
    negations_after: Sequence[str] = _default("negations_after")
    false_negations: Sequence[str] = _default("false_negations")

    @field_validator("*")
    @classmethod
    def _phrases(cls, phrases: Sequence[str]) -> tuple[str, ...]:
        for phrase in phrases:
            if all(word in "^$" or word.endswith("?") for word in phrase.split()):
                raise ValueError("a phrase needs a word that is not optional")
        return tuple(phrases)

    def check(self, text: str) -> tuple[Finding, ...]:
        """The triggers that fire on ``text``, each with the words that fired it."""
        end_of_life: list[str] = []
        hedged: list[str] = []
        no_evidence: list[str] = []
        for sentence, heading in dict.fromkeys(_sentences(text)):
            end_of_life += self._affirmed(self.end_of_life, sentence)
            no_evidence += self._affirmed(self.no_evidence, sentence)
            if procedures := self._affirmed(self.procedures, sentence):
                hedge = _any_of(self.hedges).search(sentence) or _any_of(self.hedges).search(heading)
                hedged += [hedge.group(), *procedures] if hedge else []
        found = (
            (Reason.HIGH_RISK_ACTION, "The draft speaks of an end-of-life decision.", end_of_life),
            (Reason.HIGH_RISK_ACTION, "The draft hedges about a high-risk procedure.", hedged),
            (Reason.NO_EVIDENCE, "The model says that it can't answer.", no_evidence),
        )
        return tuple(
            Finding(reason=reason, detail=detail, words=tuple(dict.fromkeys(words))[:_MAX_WORDS])
            for reason, detail, words in found
            if words
        )

    def fingerprint(self) -> str:
        return digest({name: sorted(phrases) for name, phrases in self})

    def _affirmed(self, phrases: Sequence[str], sentence: str) -> list[str]:
        return [match.group() for match in _any_of(phrases).finditer(sentence) if not self._is_negated(match)]

    def _is_negated(self, match: re.Match[str]) -> bool:
        # In "No I don't know", the "No" answers something else.
        if re.match(r"(?:i|we)\b", match.group(), re.IGNORECASE):
            return False
        sentence, start = match.string, match.start()
        window = (sentence, max(0, start - _REACH), start)
        if _leading_up(self.false_negations, self.fillers).search(*window):
            return False
        return bool(
            _leading_up(self.negations_before, self.fillers).search(*window)
            or _any_of(self.negations_after).match(sentence, match.end() + 1)
        )


def _sentences(text: str) -> Iterator[tuple[str, str]]:
    """Each sentence, with the line that introduces its list, as "Consider:" does."""
    text = composed(text).translate(_TYPOGRAPHY)
    # A line that goes on in lower case was only wrapped.
    text = re.sub(r"(?<=[\w,]) ?\r?\n(?=[a-z])", " ", text)
    heading = ""
    for line in filter(str.strip, text.splitlines()):
        heading = heading if _LIST_ITEM.match(line) else ""
        sentences = [" ".join(part.split()).strip("-•\"'“” ") for part in _SENTENCE_END.split(line)]
        yield from ((sentence, heading) for sentence in sentences if sentence)
        if sentences[-1].endswith(":") and not heading:
            heading = sentences[-1][-_REACH:]


@lru_cache(maxsize=256)
def _any_of(phrases: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{'|'.join(map(_pattern, phrases)) or '(?!)'})(?!\w)", re.IGNORECASE)


@lru_cache(maxsize=256)
def _leading_up(phrases: tuple[str, ...], fillers: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(rf"{_any_of(phrases).pattern}(?: {_any_of(fillers).pattern}){{0,5}} $", re.IGNORECASE)


def _pattern(phrase: str) -> str:
    pattern, has_begun = "", False
    for word in phrase.replace("’", "'").replace("-", " ").split():
        if word in ("^", "$"):
            pattern += word
            continue
        forms = "|".join(re.escape(form).replace(r"\*", r"\w*") for form in word.removesuffix("?").split("|"))
        if word.endswith("?"):
            pattern += f"(?:[ -](?:{forms}))?" if has_begun else f"(?:(?:{forms})[ -])?"
        else:
            pattern += f"[ -](?:{forms})" if has_begun else f"(?:{forms})"
            has_begun = True
    return pattern
