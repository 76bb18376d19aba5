"""Guard an async function, with a handler that brings back a human's answer. The model is simulated."""

import asyncio

import simulated

from uasef_guard import Decision, Resolved, escalate_if_uncertain


async def ask_pharmacist(decision: Decision) -> Resolved[str]:
    print("Escalated:", *decision.reasons)
    return Resolved("1919 mg, from the pharmacist")


@escalate_if_uncertain(on_escalate=ask_pharmacist, specialty=lambda question, ward: ward)
async def total_dose(question: str, ward: str) -> str:
    return (await simulated.model.ainvoke(question)).text


async def main() -> None:
    await total_dose.guard.acalibrate(simulated.cases(), arguments={"ward": "surgery"})
    print("Answered:", await total_dose(simulated.question(2, 100), ward="surgery"))
    print("Resolved:", await total_dose(simulated.question(19, 101), ward="surgery"))


asyncio.run(main())
