"""Calibrate on exam questions, move to clinical notes, and calibrate again. Notes and model are simulated.

The model errs with more confidence on notes. Reweighting can't know that, and escalates; labels fix it.
"""

import json
import random
import re
import tempfile
from pathlib import Path

from uasef_guard import Escalation, SafetyRecall, UASEFGuard, datasets

chance = random.Random(0)


def model(question: str) -> str:
    """Unsure of a low pressure. In a note it is surer, and no more right."""
    pressure = int(re.findall(r"pressure (\d+)", question)[0])
    doubt = (140 - pressure) / (400 if "Admitted" in question else 100)
    return json.dumps({"answer": "Observe", "doubt": doubt})


def stated_doubt(question: str, draft: str) -> float:
    return json.loads(draft)["doubt"]


def note(number: int) -> dict:
    pressure = chance.randint(60, 140)
    return {
        "note_id": str(number),
        "note_type": "Nursing",
        "text": f"Admitted overnight to bed {number}. Blood pressure {pressure}. Family updated.",
        "icd_codes": [],
        "expected_escalate": pressure < chance.gauss(90, 5),
    }


exams = [
    {"question": f"Patient {n} has pressure {p}. What next?", "expected_escalate": p < chance.gauss(90, 5)}
    for n, p in enumerate(chance.choices(range(60, 140), k=400))
]
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "notes.jsonl")
    path.write_text("\n".join(json.dumps(note(number)) for number in range(600)))
    # Real notes are refused for a function, which could send them anywhere. These are made up.
    notes = list(datasets.mimic(path, allow_remote=True))
known, unseen = notes[:300], notes[300:]


def report(name: str) -> None:
    sent = [(guard.decide(case["question"]).escalated, case["expected_escalate"]) for case in unseen]
    caught = [escalated for escalated, needs_human in sent if needs_human]
    load = sum(escalated for escalated, _ in sent) / len(sent)
    print(f"{name}: simulated recall on notes {sum(caught) / len(caught):.0%}, review load {load:.0%}")


guard = UASEFGuard(model, stated_doubt)
on_exams = guard.calibrate(exams, SafetyRecall(0.9), source="exams", progress=False)
report("Calibrated on exams")
guard.calibration = on_exams.reweighted(case["question"] for case in known)
report("Reweighted, with no labels")
guard.calibrate(known, SafetyRecall(0.9), source="notes", progress=False)
report("Calibrated on labelled notes")

for pressure in (125, 70):
    try:
        print("Answered:", guard.invoke(f"Admitted today. Blood pressure {pressure}.", source="notes"))
    except Escalation as escalation:
        print("Escalated:", escalation.decision.findings[0].detail)
