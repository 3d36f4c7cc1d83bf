import json

import pytest

import pronk
from pronk.analysis.diagnosis import diagnose_run
from pronk.analysis.history import History


@pytest.mark.slow
def test_an_early_gain_does_not_excuse_a_collapsed_entropy_with_a_failed_critic(tmp_path):
    settings = {"env.id": "CartPole-v1", "stop.steps": 40_000, "metrics.every_steps": 2000}
    pronk.train("discrete", settings | {"reproducible": True, "actors.count": 1}, tmp_path)
    lines = [*map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())]
    for explained, expected in ((0.9, []), (-0.96, ["collapsed_entropy"])):
        for line in lines[len(lines) // 2 :]:
            line |= {"entropy": 0.001, "explained_variance": explained}
        (tmp_path / "metrics.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
        findings = diagnose_run(History(str(tmp_path)), may_play=False).findings
        assert [x.name for x in findings] == expected
