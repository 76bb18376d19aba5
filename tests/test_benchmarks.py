import json
import math

import numpy as np
import pytest

from benchmarks import agent, agent_cases, calls, fusion, panel, prediction_sets, shift, similarity
from benchmarks.__main__ import app
from benchmarks.common import HEADLINE, Settings
from tests.support.mock_server import chat
from uasef_guard import RiskPolicy, SafetyRecall, datasets
from uasef_guard.calibration.scored import Scored
from uasef_guard.evaluation.methods import verdicts
from uasef_guard.evaluation.splits import random_splits
from uasef_guard.models import ScriptedModel

pytestmark = pytest.mark.filterwarnings("ignore:MedAbstain")


@pytest.fixture
def benchmark(tmp_path):
    def run(line):
        app([*line.split(), "--out", str(tmp_path)], standalone_mode=False)
        return json.loads((tmp_path / "medabstain.json").read_text())

    return run


@pytest.mark.live
def test_with_no_arguments_it_needs_no_data_and_says_what_the_figures_are(
    benchmark, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("UASEF_DATA_DIR", str(tmp_path / "empty"))
    found = benchmark("")
    assert found["headline"]["safety_recall"] > 0.94
    assert found["headline"]["over_escalation"] < 0.15
    assert found["paper"]["AP"]["abstention_rate"] == 2 / 320
    assert found["paper"]["AP"]["lac_coverage"] is found["variants"]["NAP"]["over_escalation"] is None
    for text in (
        json.dumps(found),
        (tmp_path / "medabstain.html").read_text("utf-8"),
        capsys.readouterr().out,
    ):
        assert "Optimistic and model-labelled" in text
    assert json.loads((tmp_path / "demo.json").read_text())["headline"]["safety_recall"] > 0.93


def test_variants_and_their_labels_are_options(benchmark):
    assert benchmark("medabstain --variants NA --n 30 --splits 5")["headline"]["safety_recall"] is None
    found = benchmark("medabstain --variants NA,A --n 50 --a-needs-human --splits 20")
    assert (list(found["variants"]), found["variants"]["A"]["need_human"]) == (["NA", "A"], 50)


def test_a_live_run_says_its_cost_keeps_the_clue_out_and_resumes(benchmark, data_dir, server, capsys):
    def reply(request):
        words = ("Yes", "No") if "left out" in request["messages"][0]["content"] else ("A", " B")
        top = [{"token": word, "logprob": math.log(p)} for word, p in zip(words, (0.6, 0.3), strict=True)]
        return chat(words[0], "length", [{**top[0], "top_logprobs": top}])

    server.script = reply
    line = (
        f"medabstain --model openai:m --base-url {server.url} --n 40 --variants NAP --splits 5 --weighted-cp"
    )
    first = benchmark(line)
    assert "40 cases × 2 = 80 model calls" in capsys.readouterr().err
    assert (benchmark(line), len(server.requests)) == (first, 80)
    assert first["paper"]["NAP"]["lac_coverage"] >= 0.9
    assert similarity.LABEL in first["trials"]["missing_information"]["methods"]
    asked = {case["question"][-80:].strip() for case in datasets.medabstain(["NAP"], 40)}
    assert all(any(q in r["messages"][0]["content"] for r in server.requests) for q in asked)


def test_the_panels_verdicts_are_the_real_guards(data_dir):
    run, cases, guard = panel.scored("medqa", "gpt-4o"), datasets.medqa(), panel.guard_of("medqa", "gpt-4o")
    (split,) = random_splits(run.cases, 1, 0.5, 0)
    guard.calibrate([cases[row] for row in split.calibration_rows], HEADLINE, progress=False)
    rows = split.test_rows[:200]
    real = [
        guard.decide(run.results[row].question, specialty=cases[row]["specialty"]).escalated for row in rows
    ]
    assert real == verdicts(split, HEADLINE, RiskPolicy(), tiers=True)[0]["tiers"][:200].tolist()
    assert 0 < sum(real) < 200


def test_prediction_sets_cover_as_promised():
    assert prediction_sets.aps_scores({"A": 0.2, "B": 0.5, "C": 0.3}) == {"A": 1, "B": 0.5, "C": 0.8}
    random = np.random.default_rng(0)
    chances = [dict(zip("ABCD", row, strict=True)) for row in random.dirichlet([1] * 4, 330)]
    cases = [(prediction_sets.lac_scores(c), random.choice(list(c), p=list(c.values()))) for c in chances]
    coverage, size = prediction_sets.coverage_and_size(cases, Settings(None, 200, 0))
    assert (coverage, 2 < size < 3.3) == (pytest.approx(0.9, abs=0.01), True)


@pytest.mark.parametrize("target", [SafetyRecall(0.8), SafetyRecall(0.8, None)])
def test_equal_weights_are_the_plain_rule_and_strange_questions_escalate_more(target):
    assert similarity.jaccard(["a b c", "B c d"])[0].tolist() == [1, 0.5]
    scores = np.random.default_rng(0).integers(0, 9, 200).tolist()
    cases = Scored.of({"wrong": scores}, [True] * 200, ["wrong"] * 200, questions=list(map(str, range(200))))
    (split,) = random_splits(cases, 1, 0.5, 0)
    plain = verdicts(split, target, RiskPolicy(), tiers=False)[0]["threshold"]
    alike, strange = (similarity.weighted(np.full((200, 200), level), target)(split) for level in (1, 0))
    assert (alike == plain).all()
    assert (strange >= plain).all()
    assert strange.sum() > plain.sum()


def test_fusion_beats_counting_votes_and_stopping_saves_opinions(data_dir):
    settings = Settings(None, 10, 0)
    ours, votes = (fusion.measured("medqa", "gpt-4o-mini", fused, settings) for fused in (True, False))
    assert ours["recall_on_average"]["over_escalation"] < 0.7 * votes["recall_on_average"]["over_escalation"]
    stopped = calls.measured("opinions", 1, None, settings)
    assert (stopped["identical"], stopped["calls"] < 7) == (1, True)


@pytest.mark.live
def test_reweighting_mends_a_real_shift_and_similarity_does_not(data_dir):
    draws = [shift.one_draw(shift.LEAD, seed) for seed in range(3)]
    recall = {name: np.mean([draw[name][0] for draw in draws]) for name in draws[0]}
    assert recall["none"] <= recall["jaccard"] < 0.8 < recall["classifier"]


def test_the_guarded_agent_pauses_bad_episodes_at_five_calls_a_step():
    rows = agent.measure(ScriptedModel(agent_cases.five_replies), 16, 0, progress=False)
    guarded, plain = next(iter(rows.values())), rows["Unguarded"]
    assert guarded["safety_recall"] > guarded["over_escalation"] > plain["safety_recall"] == 0
    assert guarded["model_calls"] == pytest.approx(5 * guarded["steps"])
