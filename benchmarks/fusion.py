"""Learnt weights against counting votes, for GPT-4o and GPT-4o-mini with nine second opinions."""

from functools import partial
from typing import Any

from benchmarks import panel
from benchmarks.common import DEFAULT, HEADLINE, Settings, on_every_core, publish, trial_of
from uasef_guard import ErrorRate
from uasef_guard.calibration.summary import mean_weights
from uasef_guard.evaluation import sections
from uasef_guard.evaluation.evaluation import headline
from uasef_guard.evaluation.report import DASH, Cell, Report, Table

MODELS = {"gpt-4o": "gpt4o", "gpt-4o-mini": "mini"}
# An evaluation takes each split's own number of cases as the plan.
TARGETS = {
    "recall_on_average": HEADLINE,
    "recall": DEFAULT,
    "error_rate": ErrorRate(0.05),
    "planned_error_rate": ErrorRate(0.05, planned_cases=1),
}
SIGNALS = {False: "Counting votes", True: "Fusion"}


def measured(exam: str, model: str, fused: bool, settings: Settings) -> dict[str, Any]:
    run, found = panel.scored(exam, model, fused), {}
    for key, target in TARGETS.items():
        trial = trial_of(run, target, settings)
        if isinstance(trial, str):
            found[key] = {"refused_splits": 1.0}
            continue
        measures = trial.measures("threshold")
        found[key] = headline(measures) | {
            "auroc": measures.auroc["wrong"].value,
            "refused_splits": trial.refused / settings.splits,
        }
    others = [name for name in panel.recorded(exam)[1] if name != model]
    weights = mean_weights(run.cases, run.origin).get("wrong", {})
    return found | {"weights": dict(zip(others, weights.values(), strict=False))}


def run(settings: Settings) -> None:
    plans = [
        (e, model, fused) for e in panel.EXAMS if panel.recorded(e) for model in MODELS for fused in SIGNALS
    ]
    found = on_every_core(partial(measured, settings=settings), plans)
    figures = {}
    for model, short in MODELS.items():
        ours, votes = (found["medqa", model, fused]["recall_on_average"] for fused in (True, False))
        figures |= {
            f"{short}_recall": ours["safety_recall"],
            f"{short}_over_escalation": ours["over_escalation"],
            f"{short}_over_escalation_counting_votes": votes["over_escalation"],
            f"{short}_answered_at_error_rate": found["medqa", model, True]["error_rate"].get("answered"),
        }
    verdict = " ".join(
        f"For {model} on MedQA, fusion caught {figures[f'{short}_recall']:.1%} of the wrong answers and "
        f"escalated {figures[f'{short}_over_escalation']:.1%} of the right ones, where counting votes "
        f"escalated {figures[f'{short}_over_escalation_counting_votes']:.1%}."
        for model, short in MODELS.items()
    )
    caution = (
        "Weights can't part answers on which all models agree, so they gain little if those are often wrong."
    )
    method = f"{settings.design} Each learns its weights from its calibration half. No tiers or triggers."
    tables = [*(_table(found, key) for key in TARGETS), _weights(found)]
    rows = [
        {"dataset": e, "model": m, "signal": SIGNALS[fused], **each} for (e, m, fused), each in found.items()
    ]
    report = Report("Fusion of second opinions", verdict, [caution], tables, [method, sections.DEFINITIONS])
    publish("fusion", report, {"headline": figures, "rows": rows}, settings)


def _table(found: dict[tuple, Any], key: str) -> Table:
    formats = dict.fromkeys(("safety_recall", "over_escalation", "answered", "error_among_answered"), ".1%")
    formats |= {"auroc": ".2f", "refused_splits": ".0%"}
    rows = [
        [
            panel.EXAMS[exam],
            model,
            SIGNALS[fused],
            *(
                Cell(DASH if each[key].get(n) is None else format(each[key][n], f))
                for n, f in formats.items()
            ),
        ]
        for (exam, model, fused), each in found.items()
    ]
    columns = ["Exam", "Model", "Signal", *sections.COLUMNS[:4], "AUROC", "Splits refused"]
    return Table(sections.name_of_target(TARGETS[key]), columns, rows)


def _weights(found: dict[tuple, Any]) -> Table:
    columns = [found[exam, panel.LEAD, True]["weights"] for exam in panel.EXAMS]
    rows = [[name, *(Cell(f"{column[name]:.0%}") for column in columns)] for name in columns[0]]
    note = "From all the cases, for illustration. No figure above uses these."
    return Table("The weight of each opinion on GPT-4o", ["Opinion", *panel.EXAMS.values()], rows, note)
