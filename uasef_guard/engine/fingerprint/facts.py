"""What the code reached so far does with attributes and containers. Walks repeat until it stops growing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from uasef_guard.engine.fingerprint.usage import Change, Kind, Usage, path_of

_CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "model_post_init")
_CHANGE_THEIR_FIRST_ARGUMENT = ("shuffle", "heappush", "heappop", "insort")


@dataclass
class State:
    """What the code changes as it runs. That is run-time state, and stays out of the fingerprint.

    Attributes:
        variables: The id of a module's namespace or of a closure's cell, and the name.
        containers: By id.
        parameters: A function's name, and the position or name of an argument that it changes.
        packages: Installed ones that are the user's own. They too hold for all of a guard's code.
    """

    variables: set[tuple[int, str]] = field(default_factory=set)
    containers: set[int] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    parameters: set[tuple[str, int | str]] = field(
        default_factory=lambda: {(name, 0) for name in _CHANGE_THEIR_FIRST_ARGUMENT}
    )
    packages: set[str] = field(default_factory=set)


@dataclass
class Facts:
    """Attributes are told apart by name alone, since the type of a variable can't be seen."""

    state: State = field(default_factory=State)
    attributes: set[str] = field(default_factory=set)
    members: set[tuple[str, str]] = field(default_factory=set)
    opened: set[str] = field(default_factory=set)

    def reads(self, label: str, attribute: str) -> bool:
        """Whether the code may read this attribute of the object that it knows by this name."""
        is_opened = not self.opened.isdisjoint((label, "self")) and not attribute.startswith("__")
        return is_opened or attribute in self.attributes

    def learn(self, name: str, usage: Usage, outer: Mapping[str, tuple[int, Any]]) -> None:
        """Take in one function. ``outer`` has the holder's id and the value of each name that it shares."""
        self.attributes |= usage.attributes
        self.members |= usage.members
        self.opened |= usage.opened
        positional = [each for each in usage.parameters if each not in ("self", "cls")]
        for change in self._changes(usage):
            root, *attributes = change.path
            if attributes:
                is_built = name in _CONSTRUCTORS and root == "self"
                if not (is_built or _copies_a_setting(change, outer)) and (
                    root in outer or root in usage.parameters
                ):
                    self.state.attributes.add(attributes[-1])
            elif root in outer and not change.is_local:
                holder, value = outer[root]
                if change.kind in (Kind.BINDS, Kind.COUNTS):
                    self.state.variables.add((holder, root))
                else:
                    self.state.containers.add(id(value))
            elif root in positional and change.kind in (Kind.SETS, Kind.GROWS, Kind.SHRINKS):
                self.state.parameters |= {(name, root), (name, positional.index(root))}

    def _changes(self, usage: Usage) -> Iterator[Change]:
        yield from usage.changes
        yield from (change for taker, change in usage.passed if taker in self.state.parameters)


def _copies_a_setting(change: Change, outer: Mapping[str, Any]) -> bool:
    """``request.model = settings.model`` must not turn every ``model`` into state."""
    source, (target, *_, name) = path_of(change.origin) or (), change.path
    is_from_shared = len(source) > 1 and (source[0] in outer or source[0] == "self")
    is_to_argument = target not in outer and target != "self"
    return change.kind is Kind.BINDS and is_from_shared and is_to_argument and source[-1] == name
