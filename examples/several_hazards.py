"""Catch both wrong answers and questions that lack a detail. The model and the judge are simulated."""

import simulated

from uasef_guard import UASEFGuard
from uasef_guard.models import ScriptedModel
from uasef_guard.signals import Agreement, MissingInformation

judge = ScriptedModel(lambda prompt: "no 90" if "weighs" in prompt else "yes 90", model="simulated judge")
guard = UASEFGuard(simulated.model, {"wrong": Agreement(), "underspecified": MissingInformation(judge)})

no_weight = [
    {"question": f"The dose is {n} mg/kg. What is the total?", "underspecified": True} for n in range(2, 80)
]
print(guard.calibrate(simulated.cases() + no_weight), end="\n\n")

for question in (simulated.question(2, 100), "The dose is 1 mg/kg. What is the total?"):
    decision = guard.decide(question)
    print("Escalated:" if decision.escalated else "Answered:", decision.scores)
