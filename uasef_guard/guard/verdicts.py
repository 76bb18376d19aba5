"""A reviewer's verdicts on an agent's step, in the format of LangChain's human-in-the-loop middleware."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import Field

from uasef_guard.core.decision import Action, Record
from uasef_guard.core.errors import InvalidInput
from uasef_guard.core.storage import validated


class Edit(Record):
    name: str | None = None
    args: dict[str, Any] = Field(repr=False)


class Verdict(Record):
    model_config = Record.model_config | {"extra": "forbid"}

    type: Literal["approve", "edit", "reject", "respond"]
    message: str | None = Field(default=None, repr=False)
    edited_action: Edit | None = None


def read_verdicts(value: Any, actions: Sequence[Action]) -> list[Verdict]:
    """One for each action, from one verdict for them all or from ``{"decisions": [...]}``."""
    if not isinstance(value, Mapping):
        raise InvalidInput('A verdict is a dict, such as {"type": "approve"}.')
    listed = value["decisions"] if value.keys() == {"decisions"} else [value] * len(actions)
    is_one_edit = value.get("type") == "edit" and len(actions) > 1
    if is_one_edit or not isinstance(listed, list | tuple) or len(listed) != len(actions):
        raise InvalidInput(f'Give {{"decisions": [...]}}, with one for each of the {len(actions)} actions.')
    verdicts = [validated(Verdict, each, "the verdict") for each in listed]
    for verdict, action in zip(verdicts, actions, strict=True):
        _check(verdict, action)
    return verdicts


def _check(verdict: Verdict, action: Action) -> None:
    edit = verdict.edited_action
    if verdict.type not in action.allowed:
        raise InvalidInput(f"There is nothing to {verdict.type}. Choose from: {', '.join(action.allowed)}.")
    if verdict.type == "respond" and not (verdict.message or "").strip():
        raise InvalidInput('"respond" needs a message.')
    if (verdict.type == "edit") != (edit is not None):
        raise InvalidInput('"edit", and no other verdict, needs an edited_action with its args.')
    if edit is None:
        return
    if edit.name not in (None, action.name):
        raise InvalidInput("An edit changes the arguments, and not the tool. Reject it and say what to do.")
    if action.parameters is None:
        return
    if missing := [name for name, needed in action.parameters.items() if needed and name not in edit.args]:
        raise InvalidInput(f"An edit gives all the arguments, and this one lacks {missing[0]!r}.")
    if edit.args.keys() - action.parameters.keys():
        raise InvalidInput(f"An edit can give only these arguments: {', '.join(action.parameters)}.")
