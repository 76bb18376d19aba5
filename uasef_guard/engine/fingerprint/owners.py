"""Whose code a module is: the user's, a library's, or ours."""

import re
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

_OURS = __name__.partition(".")[0]
_FRAMEWORK = re.compile(r".*langchain.*|langgraph.*")
# A function of one of these may be given to a guard directly, and is still not the user's.
_LIBRARY = re.compile(
    r"langsmith|openai|anthropic|litellm|ollama|google|boto3|botocore|mistralai|cohere|groq|instructor|dspy"
    r"|llama_.*|pydantic.*|typing_extensions|numpy|scipy|sklearn|pandas|torch|.*transformers|_?pytest"
)


@dataclass(frozen=True)
class Owner:
    """A top-level package or module, and whether an installer put it there."""

    package: str
    is_installed: bool
    is_standard: bool = False

    @classmethod
    def of(cls, thing: Any) -> "Owner":
        """Of a function, a module, a class, or any other object's class."""
        if type(thing) is FunctionType:
            return cls._of_module(thing.__globals__)
        if issubclass(type(thing), ModuleType):
            return cls._of_module(vars(thing))
        name = str((thing if issubclass(type(thing), type) else type(thing)).__module__)
        module = sys.modules.get(name) or sys.modules.get(name.partition(".")[0])
        return cls._of_module(getattr(module, "__dict__", None) or {"__name__": name})

    @classmethod
    def of_spec(cls, spec: ModuleSpec) -> "Owner":
        folders = list(spec.submodule_search_locations or ())
        return _owner(spec.name, spec.origin if spec.has_location else next(iter(folders), None))

    @classmethod
    def _of_module(cls, namespace: Mapping[str, Any]) -> "Owner":
        # Under ``python -m``, only the spec has the module's real name.
        name = str(getattr(namespace.get("__spec__"), "name", None) or namespace.get("__name__"))
        package = name.partition(".")[0]
        top = getattr(sys.modules.get(package), "__dict__", {}) if package != name else {}
        file = (
            namespace.get("__file__")
            or top.get("__file__")
            or next(iter(namespace.get("__path__", ())), None)
        )
        return _owner(package, file)

    @property
    def is_ours(self) -> bool:
        return self.package == _OURS

    @property
    def is_framework(self) -> bool:
        """Whether its objects are built around the user's functions."""
        return self.is_installed and bool(_FRAMEWORK.fullmatch(self.package))

    @property
    def may_be_users(self) -> bool:
        is_known = self.is_installed and (self.is_framework or _LIBRARY.fullmatch(self.package))
        return not (self.is_standard or self.is_ours or is_known)


@lru_cache(maxsize=4096)
def _owner(package: str, file: str | None) -> Owner:
    if file is None:
        return Owner(package, False, package in sys.stdlib_module_names)
    path = Path(file)
    if not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return Owner(package, True)
    if path.is_relative_to(sysconfig.get_path("stdlib")):
        return Owner(package, False, is_standard=True)
    homes = [each.parent for each in (path, *path.parents) if each.name.partition(".")[0] == package]
    return Owner(package, bool(homes) and package in _installed_in(homes[-1]))


@lru_cache(maxsize=256)
def _installed_in(folder: Path) -> frozenset[str]:
    """``pip install --target`` puts libraries beside the user's own modules."""
    records = [each.read_text("utf-8", "replace") for each in folder.glob("*.dist-info/RECORD")]
    return frozenset(name for record in records for name in re.findall(r"^\w+", record, re.MULTILINE))
