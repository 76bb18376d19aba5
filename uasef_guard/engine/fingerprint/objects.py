"""Looking into objects and classes without running any of their code."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial, partialmethod
from importlib import import_module
from importlib.util import find_spec, resolve_name
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable, RunnableLambda
from pydantic import BaseModel

from uasef_guard.engine.fingerprint.owners import Owner

# What a framework's object holds under these names observes or stores, and shapes no reply.
_PLUMBING = ("callback", "config", "checkpointer", "store", "cache", "metadata", "rate_limiter", "client")


def is_a(value: Any, *kinds: type) -> bool:
    """Unlike ``isinstance``, it doesn't wake a lazy proxy."""
    return issubclass(type(value), kinds)


def attributes_of(value: Any) -> dict[str, Any]:
    """What the object itself holds, but for cached properties, which come and go."""
    found: dict[str, Any] = {}
    with suppress(AttributeError):
        found.update(object.__getattribute__(value, "__dict__"))
    for kind in type(value).__mro__:
        for name, member in list(vars(kind).items()):
            if is_a(member, cached_property):
                found.pop(name, None)
            elif is_a(member, MemberDescriptorType) and not name.startswith("__"):
                with suppress(AttributeError):
                    found[name] = member.__get__(value)
    if is_a(value, BaseModel):
        found |= {**(value.__pydantic_private__ or {}), **(value.__pydantic_extra__ or {})}
    return found


def state_of_app(value: Any) -> dict[str, Any]:
    """What a FastAPI or Starlette app keeps in ``app.state``."""
    state = attributes_of(value).get("state")
    return dict(attributes_of(state).get("_state", {})) if Owner.of(state).package == "starlette" else {}


def functions_of(member: Any) -> list[Any]:
    """Those behind a method, a property or the like."""
    if is_a(member, property):
        return [each for each in (member.fget, member.fset) if each]
    if is_a(member, cached_property, partialmethod):
        return [member.func]
    return [member.__func__] if is_a(member, staticmethod, classmethod) else [member]


def innermost(value: Any) -> Any:
    """The function or object within any decorators, partials and bound methods."""
    for _ in range(100):
        if is_a(value, partial, MethodType):
            value = value.func if is_a(value, partial) else value.__func__
        elif not is_a(value, type) and "__wrapped__" in (held := attributes_of(value)):
            value = held["__wrapped__"]
        else:
            break
    return value


def closure_of(function: FunctionType) -> dict[str, Any]:
    """The cells that hold a value, by name."""
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            cells[name] = cell, cell.cell_contents
    return cells


def held_by_library(value: Any) -> Iterator[tuple[str, Any]]:
    """Whatever in a library's object or function may be, or lead to, the user's code."""
    if is_a(value, partial):
        yield from (("", each) for each in (value.func, *value.args, *value.keywords.values()))
    elif is_a(value, MethodType):
        yield "", value.__self__
    elif is_a(value, dict, list, tuple):
        yield from (("", each) for each in list(value.values() if is_a(value, dict) else value))
    elif is_a(value, type, BaseLanguageModel):
        return
    elif "__wrapped__" in (held := attributes_of(value)):
        yield "", held["__wrapped__"]
    elif is_a(value, FunctionType):
        is_framework = Owner.of(value).is_framework
        cells = {name: each for name, (_, each) in closure_of(value).items() if not _is_plumbing(name)}
        yield from (item for item in cells.items() if is_framework or is_a(item[1], FunctionType))
    elif is_a(value, RunnableLambda):
        yield "", held.get("func") or held.get("afunc")
    elif Owner.of(value).is_framework:
        yield from ((name, each) for name, each in held.items() if not _is_plumbing(name))
        # A decorator such as before_model makes a class, whose methods hold the user's function.
        made = [each for each in vars(type(value)).values() if is_a(each, FunctionType)]
        yield from (("", each) for each in made if "<locals>" in each.__qualname__)
    elif is_a(value, Runnable):
        yield "", held.get("_model")


def _is_plumbing(name: str) -> bool:
    return any(word in name for word in _PLUMBING)


def is_called_unnamed(name: str, member: Any, owner: type, bases: Sequence[type]) -> bool:
    """Whether Python, pydantic or a library's base class calls this method by itself."""
    function = innermost(functions_of(member)[0]) if functions_of(member) else None
    if not is_a(function, FunctionType) or name.startswith("__annotate"):
        return False
    # Generated methods, such as a dataclass's, differ between Python versions.
    if name != "__call__" and owner.__name__ not in function.__code__.co_qualname:  # type: ignore[union-attr]
        return False
    hooks = vars(owner).get("__pydantic_decorators__")
    is_validator = hooks is not None and name in {*hooks.field_validators, *hooks.model_validators}
    return name.endswith("__") or is_validator or any(name in vars(base) for base in bases)


def fields_of(kind: type) -> dict[str, Any]:
    """The type, default and description of each field. A model may be shown them as a schema."""
    if issubclass(kind, BaseModel):
        return {
            name: [each.annotation, each.default, each.description, each.alias]
            for name, each in kind.model_fields.items()
        }
    with suppress(NameError):
        return {name: [hint, vars(kind).get(name)] for name, hint in inspect.get_annotations(kind).items()}
    return {}


def owner_of_import(module: str, package: str | None) -> tuple[str, Owner] | None:
    """The full name of a module that a function imports, and whose it is, without importing it."""
    with suppress(ImportError, ValueError):
        name = resolve_name(module, package)
        if spec := find_spec(name.partition(".")[0]):
            return name, Owner.of_spec(spec)
    return None


def try_import(name: str) -> None:
    with suppress(ImportError):
        import_module(name)
