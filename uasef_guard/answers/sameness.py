"""What two tries of one request have in common, though a retry seldom sends quite the same."""

import re
import weakref
from collections.abc import Mapping
from typing import Any
from uuid import uuid4

from langchain_core.messages import HumanMessage

from uasef_guard.answers.given import fingerprint, for_reviewer, is_record
from uasef_guard.answers.question import QUESTION_NAMES, messages_of, text_of

# A caller may make new ones for each try.
_ID_OF_A_TRY = re.compile(r"(?i)(?:^|[._-])(?:thread|run|request|trace|span|correlation)[_-]?id$")
_WHOM = re.compile(r"(?i)(?:patient|user|member|encounter|tenant|mrn)[_-]?(?:id|name|key)?$")
_identities: dict[int, str] = {}


def turns_of(asked: Any) -> Any:
    """The question with each turn once, since a retry on a graph's thread adds its turns again."""
    if isinstance(asked, Mapping):
        return [(str(name), turns_of(part)) for name, part in asked.items()]
    if turns := [(message.type, text_of(message)) for message in messages_of(asked) or ()]:
        return [*dict.fromkeys(turns), turns[-1]]
    return text_of(asked)


def words_asked(asked: Any) -> Any:
    """Only what the human said. What a chain adds, such as the time or passages, may differ by try."""
    if isinstance(asked, Mapping):
        return [words_asked(asked[name]) for name in QUESTION_NAMES if name in asked] or turns_of(asked)
    return turns_of([each for each in messages_of(asked) or () if isinstance(each, HumanMessage)] or asked)


def without_ids_of_tries(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in inputs.items() if not _ID_OF_A_TRY.search(name)}


def whom(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs, and fields of them, that are named for a person. No retry changes those."""
    found = {}
    for name, value in inputs.items():
        fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        for path, item in [(name, value), *((f"{name}.{field}", x) for field, x in list(fields.items()))]:
            if _WHOM.search(path) and item is not None:
                found[path] = for_reviewer({"": item}) or fingerprint({"": item})
    return found


def fingerprints(inputs: Mapping[str, Any]) -> set[str]:
    """Two tries have the same inputs if they share one.

    An object may be built anew for each try, or be kept and count its calls, so it is known both by its data
    and by itself. A record that has changed, such as by a corrected weight, makes a new request.
    """
    data = without_ids_of_tries(inputs)
    kept = {
        name: {"is": _identity_of(value)}
        for name, value in data.items()
        if type(value).__weakrefoffset__ and (name == "self" or not _is_only_data(value))
    }
    forms = [data, *(data | {name: kept[name]} for name in kept), data | kept]
    return set(map(fingerprint, forms if len(kept) > 1 else forms[: len(kept) + 1]))


def _is_only_data(value: Any) -> bool:
    return is_record(value) or isinstance(value, Mapping)


def _identity_of(value: Any) -> str:
    """A token for this object. Unlike ``id``, it is not reused for a new object at the same address."""
    if id(value) not in _identities:
        weakref.finalize(value, _identities.pop, id(value), None)
    return _identities.setdefault(id(value), uuid4().hex)
