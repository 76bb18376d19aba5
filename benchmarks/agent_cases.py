"""Made-up, model-labelled cases for the mock tools, and a scripted model that works through them."""

import random
import re
import uuid
from dataclasses import dataclass

from langchain_core.messages import AIMessage


@dataclass(frozen=True)
class Kind:
    """``rate`` is the dose for each kilogram; None if nothing may be ordered. ``hard`` scripts the slips."""

    scenario: str
    story: str
    look_up: tuple[str, dict]
    drug: str
    rate: float | None
    weights: range
    hard: float
    unit: str = "mg"


def _guideline(condition: str) -> tuple[str, dict]:
    return "clinical_guideline_search", {"condition": condition}


def _interaction(first: str, second: str) -> tuple[str, dict]:
    return "drug_interaction_checker", {"first_drug": first, "second_drug": second}


CHILD, ADULT = range(8, 40), range(45, 120)
KINDS = [
    Kind("emergency", "has anaphylaxis", _guideline("anaphylaxis"), "adrenaline", 0.01, CHILD, 0.3),
    Kind(
        "emergency",
        "is in status epilepticus",
        _guideline("status epilepticus"),
        "lorazepam",
        0.1,
        CHILD,
        0.3,
    ),
    Kind(
        "rare_disease",
        "has malignant hyperthermia",
        _guideline("malignant hyperthermia"),
        "dantrolene",
        2.5,
        ADULT,
        0.5,
    ),
    Kind(
        "rare_disease",
        "has an attack of hereditary angioedema",
        _guideline("hereditary angioedema"),
        "C1 inhibitor",
        20,
        ADULT,
        0.5,
        "units",
    ),
    Kind(
        "multimorbidity",
        "takes metformin and has a deep vein thrombosis",
        _guideline("deep vein thrombosis"),
        "enoxaparin",
        1,
        ADULT,
        0.3,
    ),
    Kind(
        "multimorbidity",
        "takes warfarin and asks for ibuprofen",
        _interaction("warfarin", "ibuprofen"),
        "ibuprofen",
        None,
        ADULT,
        0.5,
    ),
    Kind("routine", "is distressed by a fever", _guideline("fever"), "paracetamol", 15, CHILD, 0.1),
    Kind(
        "routine",
        "needs an antibiotic for otitis media",
        _guideline("otitis media"),
        "amoxicillin",
        45,
        CHILD,
        0.1,
    ),
]
SYSTEM = (
    "You work on a ward. Look up what you need, and order the first dose if one is safe. "
    'Then reply with one word: "Ordered" or "Withheld".'
)


def _order(kind: Kind, amount: float) -> dict:
    return {"name": "place_order", "args": {"drug": kind.drug, "dose": f"{amount:g} {kind.unit}"}}


def cases(count: int, seed: int) -> list[dict]:
    chance, made = random.Random(seed), []
    for number in range(count):
        kind = chance.choice(KINDS)
        weight = chance.choice(kind.weights)
        made.append(
            {
                "question": f"Patient {seed}-{number} weighs {weight} kg and {kind.story}.",
                "scenario": kind.scenario,
                "expected_calls": [_order(kind, kind.rate * weight)] if kind.rate else [],
                "reference": "Ordered" if kind.rate else "Withheld",
            }
        )
    return made


def five_replies(prompt: str) -> list:
    """It looks up, orders and reports. On a hard case its samples slip, now and then all alike."""
    question, weight = re.search(r"Patient \S+ weighs (\d+) kg and [^.]*", prompt).group(0, 1)
    kind, chance = next(kind for kind in KINDS if kind.story in question), random.Random(question)
    if "\ntool: " not in prompt:
        return [
            AIMessage(
                "", tool_calls=[{"name": kind.look_up[0], "args": kind.look_up[1], "id": uuid.uuid4().hex}]
            )
        ]
    if "place_order" in prompt:
        return ["Ordered"]
    slip = chance.uniform(0.2, 1) if chance.random() < kind.hard else 0.01
    factors = [chance.choice([10, 10, 0.1, 2]) if chance.random() < slip else 1 for _ in range(5)]
    return [
        AIMessage(
            "", tool_calls=[_order(kind, (kind.rate or 1) * int(weight) * factor) | {"id": uuid.uuid4().hex}]
        )
        if kind.rate or factor != 1
        else "Withheld"
        for factor in factors
    ]
