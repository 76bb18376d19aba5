"""Each way of matching free text, on labelled pairs and on recorded samples. It needs the ``local`` extra.

    python -m benchmarks.free_text SAMPLES.jsonl [--samples 5] [--questions 500] [MATCHER ...]

A matcher is "exact", "embeddings" (all-MiniLM-L6-v2), or as for ``uasef calibrate --match``.
"""

import json
import time
from functools import partial
from pathlib import Path
from typing import Annotated
from unittest.mock import patch

import typer
from langchain_core.embeddings import Embeddings

from benchmarks import recorded_samples
from benchmarks.common import HEADLINE, Settings, looking_up, score, trial_of
from uasef_guard import UASEFGuard
from uasef_guard.cli.specs import load_meaning
from uasef_guard.meaning import Meaning
from uasef_guard.models import LocalModel
from uasef_guard.signals import Agreement, SecondOpinion

PAIRS = Path(__file__).parents[1] / "tests/data/answer_pairs.jsonl"
KINDS = ("same", "same_by_meaning", "different")


class MiniLM(Embeddings):
    model_name = "sentence-transformers/all-MiniLM-L6-v2"

    def __init__(self) -> None:
        from transformers import pipeline

        self._tokens_of = pipeline("feature-extraction", self.model_name, return_tensors=True)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return list(map(self.embed_query, texts))

    def embed_query(self, text: str) -> list[float]:
        return self._tokens_of(text, truncation=True)[0].mean(0).tolist()


def matcher(spec: str) -> Meaning | None:
    if spec.startswith("local:"):
        return Meaning(LocalModel(spec.removeprefix("local:"), temperature=0, max_tokens=48))
    return (
        None if spec == "exact" else Meaning(MiniLM()) if spec == "embeddings" else load_meaning(spec, None)
    )


def merged(match: Meaning | None, kind: str) -> str:
    pairs = [pair for pair in map(json.loads, PAIRS.read_bytes().splitlines()) if pair["expect"] == kind]

    def saying(text: str, question: str) -> str:
        return text

    guards = [
        UASEFGuard(partial(saying, p["a"]), SecondOpinion(partial(saying, p["b"]), match=match), threshold=1)
        for p in pairs
    ]
    scores = [looking_up(guard).decide("What is the answer?").score for guard in guards]
    return f"{scores.count(0)} of {len(pairs)}"


def main(
    path: Path,
    matchers: Annotated[list[str] | None, typer.Argument()] = None,
    samples: int = 5,
    questions: int = 500,
) -> None:
    columns = [
        *KINDS,
        "different, without vetoes",
        "AUROC",
        "recall",
        "over-escalation",
        "seconds a question",
    ]
    print("Matcher", *columns, sep=" | ")
    for spec in matchers or ["exact", "nli", "embeddings"]:
        match, cases = matcher(spec), recorded_samples.cases(path)[:questions]
        counts = [merged(match, kind) for kind in KINDS]
        with patch("uasef_guard.meaning.comparisons.are_incompatible", return_value=False):
            counts.append(merged(match, "different"))
        started, guard = (
            time.monotonic(),
            recorded_samples.guard_of(path, Agreement(samples, "entropy", match=match)),
        )
        run = score(guard, cases, grader=recorded_samples.names_the_gold)
        seconds = (time.monotonic() - started) / len(cases)
        found = trial_of(run, HEADLINE, Settings(Path(), 200, 0)).measures("threshold")
        shares = (f"{each.value:.1%}" for each in (found.safety_recall, found.over_escalation))
        print(
            spec,
            *counts,
            f"{found.auroc['wrong'].value:.3f}",
            *shares,
            f"{seconds:.2f}",
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
