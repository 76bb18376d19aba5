"""What the name of a field, a label or a heading says about its value."""

import re

ANSWER_FIELDS = (
    *("finalanswer", "answerchoice", "answer", "correctanswer", "choice", "option", "selectedoption"),
    *("output", "result", "response"),
)
RETRIEVED = ("context", "sources", "citations", "documents", "sourcedocuments")
ALSO_SAID = "also_said"
"""Holds what else a graph or a parser releases of the model's words. It is read as an explanation."""

_EXPLANATION = re.compile(
    "(?:brief|short|clinical|detailed|stepbystep)?(?:reasoning|rationale|explanation|justification|thinking)"
    "|reasoningsteps|thoughts?|thoughtprocess|chainofthought|alsosaid"
)
# These may be the substance, as in {"analysis": "benign"}, unless there is an answer beside them.
_EXPLANATION_OF_AN_ANSWER = ("reason", "reasons", "analysis", "why")
_CONFIDENCE = re.compile("(?:confidence|certainty)(?:score|level)?")


def field_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def names_an_answer(name: str) -> bool:
    return field_name(name) in ANSWER_FIELDS


def names_an_explanation(name: str, has_answer: bool) -> bool:
    name = field_name(name)
    return bool(_EXPLANATION.fullmatch(name)) or (has_answer and name in _EXPLANATION_OF_AN_ANSWER)


def names_confidence(name: str) -> bool:
    return bool(_CONFIDENCE.fullmatch(field_name(name)))
