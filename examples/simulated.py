"""A simulated model and its cases, so that the examples run without a key.

It multiplies a dose by a weight, and slips more often the larger the product.
"""

import random
import re

from uasef_guard.models import ScriptedModel


def question(per_kilogram: int, weight: int) -> str:
    return f"The dose is {per_kilogram} mg/kg and the patient weighs {weight} kg. What is the total?"


def cases(count: int = 400) -> list[dict[str, str]]:
    pairs = random.Random(0).sample([(d, w) for d in range(1, 21) for w in range(5, 100)], count)
    return [
        {"question": question(dose, weight), "reference": f"{dose * weight} mg"} for dose, weight in pairs
    ]


def _five_replies(prompt: str) -> list[str]:
    dose, weight = [*map(int, re.findall(r"\d+", prompt)), 70][:2]
    total, chance = dose * weight, random.Random(prompt)
    slips = [chance.choice([-100, -10, 10, 100]) * (chance.random() < (total / 1000) ** 2) for _ in range(5)]
    return [f"{total + slip} mg" for slip in slips]


model = ScriptedModel(_five_replies, model="simulated")
