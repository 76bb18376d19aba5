"""Whether an audit finds faults that were planted in GPT-4o's recorded answers to MedQA, and no others."""

import multiprocessing
import re
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import panel
from benchmarks.common import HEADLINE, Settings, on_every_core, publish
from uasef_guard import datasets
from uasef_guard.audit import Audit, find_duplicates, label_issue_scores
from uasef_guard.engine.fingerprint import Fingerprint
from uasef_guard.evaluation.report import Cell, Report, Table
from uasef_guard.runs.records import Labels, Result
from uasef_guard.runs.run import Run
from uasef_guard.runs.scored_run import ScoredRun

FLIPPED, TOP, WEAKENED, SEEDS, SIZES = 0.03, 0.1, 0.4, 100, (10_000, 100_000)
# A topic is planted by several words, so that no single one of them is the slice.
TOPICS = (
    r"pregnan|gestation|gravida|trimester",
    r"\b(boy|girl|infant|newborn)\b",
    r"chest pain|\becg\b|murmur|palpitation",
    r"cough|sputum|wheez",
    r"diarrhea|vomit|stool",
)


@cache
def recorded() -> ScoredRun:
    return panel.scored("medqa", panel.LEAD)


def flips_found(seed: int) -> float:
    """The share of the planted flips that are among the top suspects."""
    chance, cases, answers = np.random.default_rng(seed), datasets.medqa(), datasets.recorded_answers("medqa")
    references = [case["reference"] for case in cases]
    flipped = chance.choice(len(cases), round(FLIPPED * len(cases)), replace=False)
    for row in flipped:
        references[row] = chance.choice(sorted(cases[row]["choices"].keys() - {references[row]}))
    scores = label_issue_scores(
        references, [[each[case["id"]] for each in answers.values()] for case in cases]
    )
    top = np.lexsort((chance.random(len(cases)), -scores))[: round(TOP * len(cases))]
    return float(np.isin(flipped, top).mean())


def write(path: Path, questions: list[str], outcomes: Any, traits: list[dict[str, str]]) -> Path:
    """A run in which each question has the answers, the score and the label of a recorded case."""
    source, entries = recorded(), []
    run = Run(path, Fingerprint(source.labels.setup), {})
    for row, (question, like, own) in enumerate(zip(questions, outcomes, traits, strict=True)):
        run.add(Result(**dict(source.results[like]) | {"key": str(row), "id": None, "question": question}))
        changes = {"key": str(row), "id": str(row), "specialty": None, "triggered": False, "traits": own}
        entries.append(source.entries[like].model_copy(update=changes))
    run.finish(Labels(**dict(source.labels) | {"cases": entries}))
    return path


def audited(outcomes: Any, planted: Any, seed: int) -> tuple[list, list]:
    """The flagged slices and the discovered ones. The column "ward" names what was planted."""
    source, chance = recorded(), np.random.default_rng([seed, 1])
    traits = [
        {
            "field": entry.specialty or "",
            "sex": chance.choice(["f", "m"]),
            "ward": "planted" if inside else str(chance.integers(8)),
        }
        for entry, inside in zip(source.entries, planted, strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder:
        audit = Audit(
            write(Path(folder, "run"), source.cases.questions, outcomes, traits), HEADLINE, seed=seed
        )
    return [each for each in audit.slices() if each.flagged], audit.discovered_slices()


def one_seed(seed: int) -> dict[str, float]:
    cases, chance = recorded().cases, np.random.default_rng(seed)
    planted = np.array(
        [bool(re.search(TOPICS[seed % len(TOPICS)], text.lower())) for text in cases.questions]
    )
    # Shuffled first, so that nothing but the plant can be found.
    shuffled = chance.permutation(len(cases))
    errors = chance.choice(np.flatnonzero(cases.is_positive), len(cases))
    weakened = np.where(planted & (chance.random(len(cases)) < WEAKENED), errors, shuffled)
    flagged, discovered = audited(weakened, planted, seed)
    return {
        "flips_in_top_tenth": flips_found(seed),
        "planted_slice_found": any(planted[each.rows].mean() >= 0.5 for each in discovered),
        "planted_slice_covered": planted[list({row for each in discovered for row in each.rows})].sum()
        / planted.sum(),
        "planted_column_flagged": any(each.value == "planted" for each in flagged),
        "false_alarms": any(audited(shuffled, planted, seed)),
    }


def leakage() -> dict[str, float]:
    """With the originals on one side, each other variant on the other, and no ids."""
    with warnings.catch_warnings(action="ignore"):
        cases = datasets.medabstain()
    sides = {name: [case for case in cases if case["variant"] == name] for name in ("NA", "A", "NAP", "AP")}
    found, originals = {}, sides.pop("NA")
    for name, variants in sides.items():
        bare = ([case | {"id": None} for case in side] for side in (originals, variants))
        ids = [case["id"] for case in originals + variants]
        leaks = [[ids[row] for row in each.rows] for each in find_duplicates(*bare) if each.leaks]
        found[name] = sum(len(each) - len(set(each)) for each in leaks) / len(variants)
    return found


def large_run(path: Path, size: int) -> None:
    """Of made-up questions, each of ten stretches of different real ones."""
    chance, words = np.random.default_rng(0), [text.split() for text in recorded().cases.questions]
    questions = [
        " ".join(
            word
            for source, start in zip(chance.integers(len(words), size=10), chance.random(10), strict=True)
            for word in words[source][int(start * len(words[source])) :][:14]
        )
        for _ in range(size)
    ]
    traits = [{"age": str(chance.integers(90)), "site": str(chance.integers(20))} for _ in questions]
    write(path, questions, chance.integers(len(words), size=size), traits)


def whole_audit(path: Path) -> dict[str, float]:
    started = time.perf_counter()
    Audit(path).save(path.parent)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"seconds": time.perf_counter() - started, "megabytes": peak / 1024}


def cost(size: int) -> dict[str, float]:
    """In fresh processes, so that the memory is the audit's own."""
    context = multiprocessing.get_context("forkserver")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        pool.submit(large_run, Path(folder, "run"), size).result()
        return pool.submit(whole_audit, Path(folder, "run")).result()


def run(settings: Settings) -> None:
    costs = {size: cost(size) for size in SIZES}
    seeds = range(settings.seed, settings.seed + min(settings.splits, SEEDS))
    found = list(on_every_core(one_seed, [(seed,) for seed in seeds]).values())
    headline, leaks = {name: float(np.mean([each[name] for each in found])) for name in found[0]}, leakage()
    shares = {
        "Flipped labels that are in the top tenth of suspects": headline["flips_in_top_tenth"],
        "Seeds in which the weak topic is discovered": headline["planted_slice_found"],
        "… and the share of its cases that the findings hold": headline["planted_slice_covered"],
        "Seeds in which a column that names it is flagged": headline["planted_column_flagged"],
        "Seeds with any slice reported, when outcomes are shuffled": headline["false_alarms"],
        **{
            f"MedAbstain's {name} variants that are reported as leaks": share for name, share in leaks.items()
        },
    }
    tables = [
        Table(
            "Planted faults", ["", "Share"], [[name, Cell(f"{share:.1%}")] for name, share in shares.items()]
        ),
        Table(
            "A whole audit with its report, on made-up questions",
            ["Cases", "Seconds", "Peak MB"],
            [
                [f"{size:,}", *(Cell(f"{value:,.1f}") for value in each.values())]
                for size, each in costs.items()
            ],
        ),
    ]
    method = (
        f"{len(seeds)} seeds from {settings.seed}, for 95% recall on average. {FLIPPED:.0%} of the "
        f"references are flipped. For a weak topic, outcomes are shuffled and {WEAKENED:.0%} of its cases "
        "become recorded errors. It is discovered if at least half of a reported slice is of it."
    )
    verdict = (
        f"The audit found {headline['flips_in_top_tenth']:.0%} of the flipped labels and "
        f"{headline['planted_slice_found']:.0%} of the weak topics, and raised a false alarm in "
        f"{headline['false_alarms']:.1%} of the seeds."
    )
    report = Report(
        "Audit", verdict, ["The answers are real, and the faults are simulated."], tables, [method]
    )
    publish("audit", report, {"headline": headline, "leakage": leaks, "costs": costs}, settings)
