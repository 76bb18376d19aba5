"""Whether an answer matches a case's reference."""

from typing import Any

from uasef_guard.answers.extraction import Answer, extract_answer, parsed
from uasef_guard.answers.options import Choices

_VERDICTS = {"yes": "yes", "true": "yes", "no": "no", "false": "no", "maybe": "maybe"}


def accepted_answers(reference: Any, choices: Choices | None) -> list[Answer | None]:
    """The reference's answers: one, or several if it is a list of alternatives."""
    reference = parsed(reference)
    alternatives = reference if isinstance(reference, list) else [reference]
    return [extract_answer(_text_of_number(item), choices) for item in alternatives]


def is_right(answer: Answer, reference: Any, choices: Choices | None) -> bool:
    """A reference that is an object needs all its fields to match; any other, the answer proper."""
    whole = extract_answer(reference) if isinstance(parsed(reference), list) else None
    accepted = filter(None, [whole, *accepted_answers(reference, choices)])
    return any(_matches(answer, expected) for expected in accepted)


def _text_of_number(item: Any) -> Any:
    return str(item) if type(item) is int else item


def _matches(answer: Answer, expected: Answer) -> bool:
    if len(expected.fields) > 1 or (expected.fields and expected.key != expected.main):
        return expected.fields.items() <= answer.fields.items()
    if expected.main in _VERDICTS:
        first, *rest = answer.main.split()
        # "No, it is safe" says no; "no idea" does not.
        return _VERDICTS.get(first) == _VERDICTS[expected.main] and (first != "no" or rest[:1] in ([], [","]))
    return answer.main == expected.main or answer.agrees_with(expected)
