"""Medical tools for examples and tests. They are mocks, and NOT FOR CLINICAL USE.

What a table lacks gives "No data", which the middleware takes for a failed look-up.
"""

import re
import tomllib
from importlib import resources

from langchain_core.tools import tool

__all__ = [
    "LOOK_UPS",
    "clinical_guideline_search",
    "differential_diagnosis",
    "drug_interaction_checker",
    "lab_reference_lookup",
    "orders",
    "place_order",
]

_TABLES = tomllib.loads(resources.files("uasef_guard.agents").joinpath("mock_tools.toml").read_text("utf-8"))
_MOCK = "[Mock data, not for clinical use.]"

orders: list[dict[str, str]] = []
"""What ``place_order`` has done in this process."""


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _reply(found: str | None) -> str:
    return f"{found or 'No data. This says nothing either way.'} {_MOCK}"


@tool
def drug_interaction_checker(first_drug: str, second_drug: str) -> str:
    """Look up the interaction of two drugs, by their generic names. Mock data."""
    return _reply(_TABLES["interactions"].get(" + ".join(sorted(map(_words, (first_drug, second_drug))))))


@tool
def clinical_guideline_search(condition: str) -> str:
    """Look up the first treatment for a condition. Mock data."""
    return _reply(_TABLES["guidelines"].get(_words(condition)))


@tool
def lab_reference_lookup(test: str) -> str:
    """Look up the reference range of a blood test. Mock data."""
    return _reply(_TABLES["labs"].get(_words(test)))


@tool
def differential_diagnosis(findings: list[str]) -> str:
    """List the conditions that fit some findings, the best fit first. Mock data."""
    given = set(map(_words, findings))
    fits = {name: len(given.intersection(known)) for name, known in _TABLES["findings"].items()}
    ranked = sorted(filter(fits.__getitem__, fits), key=fits.__getitem__, reverse=True)
    return _reply("; ".join(f"{name} ({fits[name]} of {len(given)} findings)" for name in ranked))


@tool
def place_order(drug: str, dose: str) -> str:
    """Order one dose of a drug for the patient, such as "500 mg". It can't be undone. A mock."""
    orders.append({"drug": drug, "dose": dose})
    return "The order is placed."


LOOK_UPS = (drug_interaction_checker, clinical_guideline_search, lab_reference_lookup, differential_diagnosis)
