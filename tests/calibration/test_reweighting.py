"""Weighted thresholds: their promise, when a guard uses them, and their file."""

import json
import logging
import math
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.embeddings import Embeddings

from tests.cli.test_cli import run_uasef
from tests.support.common import FORMATS
from uasef_guard import (
    Calibration,
    ErrorRate,
    EscalationBudget,
    InvalidInput,
    NotEnoughData,
    SafetyRecall,
    UASEFGuard,
)
from uasef_guard.evaluation import evaluate
from uasef_guard.shift import Similarity

pytestmark = pytest.mark.filterwarnings("ignore:Too few cases", "ignore:A call's source")
TARGET = SafetyRecall(0.9, None)
WORDS = {"exam": "which following likely diagnosis", "note": "admitted overnight discharged stable"}


def traffic(random, count, notes):
    """Questions and scores of cases that need a human. Errors on notes are the more confident."""
    kinds = np.where(random.random(count) < notes, "note", "exam")
    scores = random.normal(np.where(kinds == "note", 0, 2))
    return [f"{kind} {WORDS[kind]} #{score:.6f}" for kind, score in zip(kinds, scores, strict=True)], scores


def written_score(question, draft):
    return float(question.rpartition("#")[2])


def true_ratio(question):
    return 0.8 / 0.2 if question.startswith("note") else 0.2 / 0.8


class Kinds(Embeddings):
    def embed_documents(self, texts):
        return [[1.0, 0.0] if text.startswith("note") else [0.0, 1.0] for text in texts]

    def embed_query(self, text):
        raise AssertionError("cases and questions must be embedded alike")


def calibrated(target=TARGET, notes=0.2, **options):
    questions, scores = traffic(np.random.default_rng(0), 400, notes)
    return Calibration.from_scores(scores, [True] * 400, target, questions, source="exams", **options)


def guard_on(calibration, **options):
    return UASEFGuard(lambda question: "B", written_score, calibration=calibration, **options)


SAMPLE, _ = traffic(np.random.default_rng(1), 200, 0.8)
NOTE = f"note {WORDS['note']} #"


@pytest.mark.parametrize(("by", "draws"), [(true_ratio, 150), (None, 25), (Kinds(), 25)])
def test_reweighting_restores_the_promise(by, draws):
    random, recalls = np.random.default_rng(0), []
    for _ in range(draws):
        questions, scores = traffic(random, 300, 0.2)
        plain = Calibration.from_scores(scores, [True] * 300, TARGET, questions)
        new_questions, new_scores = traffic(random, 300, 0.8)
        both = plain, plain.reweighted(new_questions[100:], by=by)
        recalls.append(
            [np.mean(list(map(c.should_escalate, new_scores[:100], new_questions[:100]))) for c in both]
        )
    (before, after), error = np.mean(recalls, axis=0), np.std(recalls, axis=0)[1] / draws**0.5
    assert before < 0.7
    assert 0.9 - 2.5 * error < after < 0.94


@given(
    st.integers(0, 1000),
    st.sampled_from([SafetyRecall(0.8), SafetyRecall(0.9, None), EscalationBudget(0.2)]),
    st.sampled_from([1, 0.1, 3.3, 1e-30]),
)
def test_equal_weights_give_exactly_the_plain_decisions(seed, target, weight):
    random = np.random.default_rng(seed)
    count = int(random.integers(40, 100))
    scores, questions = random.integers(0, 5, count), [f"q{n}" for n in random.integers(0, 900, count)]
    specialties = random.choice(["icu", "cardiology", "surgery"], count)
    plain = Calibration.from_scores(scores, [True] * count, target, questions, specialties)
    weighted = plain.reweighted(["new"], by=lambda question: weight)
    for case in zip(scores, questions, specialties, strict=True):
        assert weighted.should_escalate(*case) == plain.should_escalate(*case)


@given(st.integers(0, 1000))
def test_the_rule_is_the_formula_with_the_questions_own_weight(seed):
    random = np.random.default_rng(seed)
    scores, weights, names = random.random(60), random.exponential(size=60) ** 2, list(map(str, range(60)))
    calibration = Calibration.from_scores(scores[:40], [True] * 40, TARGET, names[:40])
    calibration = calibration.reweighted(names[40:], by=lambda question: weights[int(question)])
    for score, own, name in zip(scores[40:], weights[40:], names[40:], strict=True):
        share = (own + weights[:40] @ (scores[:40] <= score)) / (own + weights[:40].sum())
        assert calibration.should_escalate(score, name) == (share > 0.1)


def test_a_riskier_tier_is_stricter_under_weights_too():
    guard = guard_on(calibrated().reweighted(SAMPLE))
    low, critical = (guard.decide(f"{NOTE}0", specialty=name) for name in ("dermatology", "icu"))
    assert critical.threshold < low.threshold < low.unweighted_thresholds["wrong"]


def test_without_overlap_it_warns_escalates_and_says_why():
    with pytest.warns(UserWarning, match="Too few cases are like the new traffic"):
        apart = calibrated(notes=0).reweighted(traffic(np.random.default_rng(1), 200, 1)[0])
    decision = guard_on(apart).decide(f"{NOTE}-99")
    assert (decision.reasons, decision.threshold) == (("out_of_scope",), None)
    assert "Label some" in decision.findings[0].detail
    assert "too unlike" in " ".join(str(apart).split())


def test_a_budget_is_never_infinite_and_promises_nothing():
    weighted = calibrated(EscalationBudget(0.1)).reweighted(["x"], by=lambda q: 1e9 if "#99" in q else 1)
    decision = guard_on(weighted).decide(f"{NOTE}99")
    assert (decision.escalated, math.isfinite(decision.threshold), decision.guarantee) == (True, True, None)


def test_a_source_with_fitted_weights_turns_them_on_and_logs_once(caplog):
    guard = guard_on(calibrated().reweighted(SAMPLE, "ward notes"))
    with caplog.at_level(logging.INFO, "uasef_guard"):
        plain, own, *others = (
            guard.decide(f"{NOTE}-0.3", source=s) for s in (None, "exams", "Ward_Notes", "Ward_Notes")
        )
    assert not any([plain.escalated, plain.weighted_cp_used, own.weighted_cp_used, own.guarantee.weighted])
    for each in others:
        assert all([each.escalated, each.weighted_cp_used, each.guarantee.weighted])
        assert (each.thresholds, each.unweighted_thresholds) == (each.weighted_thresholds, plain.thresholds)
        assert each.guarantee.confidence is None
    assert caplog.text.count("uasef_weighting") == 1
    assert guard_on(guard.calibration, use_weighted_cp=True).decide(f"{NOTE}-0.3").escalated


@pytest.mark.parametrize("by", ["jaccard", "tfidf", "bm25", Kinds()])
def test_similarity_promises_nothing_and_by_itself_only_adds(by):
    guard = guard_on(calibrated(), similarity=Similarity(by))
    asked = guard_on(guard.calibration, similarity=Similarity(by), use_weighted_cp=True)
    plain = guard.calibration.threshold
    exam, note = (guard.decide(f"{kind} {words} #0", source="new") for kind, words in WORDS.items())
    assert note.threshold < plain == exam.threshold < exam.weighted_thresholds["wrong"]
    on_request = asked.decide(exam.question)
    assert on_request.threshold > plain
    assert [(d.weighted_cp_used, d.guarantee) for d in (exam, note, on_request)] == [(True, None)] * 3


def test_another_source_without_questions_has_no_weights_and_no_promise(tmp_path):
    calibrated().save(tmp_path / "c.json", include_questions=False)
    with pytest.warns(UserWarning, match="no guarantee"):
        decision = guard_on(tmp_path / "c.json").decide(f"{NOTE}0", source="new")
    assert (decision.weighted_cp_used, decision.guarantee) == (False, None)
    with pytest.raises(InvalidInput, match="include_questions"):
        guard_on(tmp_path / "c.json", use_weighted_cp=True)


@pytest.mark.parametrize("weight", [math.nan, -1, None])
def test_an_unusable_weight_escalates(weight):
    weighted = calibrated().reweighted(SAMPLE, by=lambda question: weight if "#-99" in question else 1)
    assert guard_on(weighted).decide(f"{NOTE}-99").reasons == ("model_error",)


def test_what_cannot_be_weighted_says_so():
    by_error = Calibration.from_scores(range(99), [False] * 99, ErrorRate(0.05), map(str, range(99)))
    for attempt, message in [
        (lambda: by_error.reweighted(SAMPLE), "ErrorRate can't"),
        (lambda: guard_on(by_error, use_weighted_cp=True, triggers=False), "ErrorRate can't"),
        (lambda: Calibration.from_scores(range(50), [True] * 50).reweighted(SAMPLE), "questions"),
        (lambda: calibrated().reweighted(SAMPLE, by="tfidf"), "by must be"),
        (lambda: calibrated().reweighted(SAMPLE, by=lambda question: -1), "case 1 "),
        (lambda: calibrated().reweighted(SAMPLE).should_escalate(0), "Pass it"),
        (lambda: Similarity("cosine"), "jaccard"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            attempt()
    with pytest.raises(NotEnoughData, match="20 distinct"):
        calibrated().reweighted(["the same"] * 50)


@pytest.mark.parametrize("by", [None, Kinds(), true_ratio])
def test_weights_survive_saving_without_any_text(tmp_path, by):
    saved, path = calibrated().reweighted(SAMPLE, "notes", by=by), tmp_path / "c.json"
    saved.save(path, include_questions=False)
    assert "admitted" not in path.read_text()
    before, after = guard_on(saved), guard_on(Calibration.load(path, by=by))
    assert all(before.decide(q, source="notes") == after.decide(q, source="notes") for q in SAMPLE[:20])
    assert 50 < after.calibration.retarget(SafetyRecall(0.8)).effective_cases < 250
    if by:
        with pytest.raises(InvalidInput, match="Pass it again"):
            guard_on(path)


def test_a_reweighted_version_1_file_still_decides_the_same():
    guard = guard_on(FORMATS / "calibration-1-reweighted.json")
    found = [guard.decide(f"{kind} {words} #0", source="notes").threshold for kind, words in WORDS.items()]
    assert found == pytest.approx([-0.701, -0.71], abs=1e-3)


def test_the_command_reweights(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    calibrated().save("c.json", include_questions=True)
    (tmp_path / "new.json").write_text(json.dumps([{"question": question} for question in SAMPLE]))
    code, output = run_uasef(["reweight", "c.json", "new.json", "--source", "notes"], monkeypatch, capsys)
    assert (code, "are worth" in output) == (0, True)
    with warnings.catch_warnings(action="error"):
        assert guard_on("reweighted.json").decide(SAMPLE[0], source="notes").guarantee.weighted


def test_evaluating_a_reweighted_calibration_gives_the_guards_own_verdicts():
    questions = traffic(np.random.default_rng(5), 80, 0.8)[0]
    guard = guard_on(calibrated().reweighted(questions, by=true_ratio))
    cases = [{"question": question, "expected_escalate": True} for question in questions]
    found = evaluate(guard, cases, calibration=guard.calibration, progress=False)
    live = np.mean([guard.decide(question).escalated for question in questions])
    assert found.overall.safety_recall.value == live > found.methods["threshold"].safety_recall.value
