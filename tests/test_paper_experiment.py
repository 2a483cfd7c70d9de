"""`make paper-experiment`, rehearsed on two CPU processes."""

import json
import socket

import pytest
from support import settings_file, weights_of

from hopgraph.benchmarks import paper_experiment
from hopgraph.benchmarks.paper_experiment import MODELS, main

TINY = [
    "--width=16",
    "--hops=1",
    *settings_file(heads=2, feed_forward=16, pointer_width=8, sentence_layers=1),
]
TINY += ["--max-steps=2", "--dev-examples=2", "--beam-size=1", "--max-answer-words=8", "--device=cpu"]


@pytest.mark.system
def test_it_says_its_cost_goes_on_after_a_failure_and_ends_with_the_table(
    shards, tmp_path, capfd, monkeypatch
):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    command = ["--data", str(shards), "--output", str(tmp_path), "--seeds=1", "--processes=2", *TINY]
    (blocked := tmp_path / "seed-0/gmqs-abs-joint").mkdir(parents=True)
    (blocked / "mine.txt").touch()
    with pytest.raises(SystemExit, match="goes on from there"):
        main(command)
    printed, first = capfd.readouterr().out, weights_of(tmp_path / "seed-0/gmqs-ext")
    assert "4 of the 4 trainings are left. Expect their steps to take at most about 1 minute" in printed
    assert printed.count("with the paper preset on 2 × cpu") == 3

    (blocked / "mine.txt").unlink()
    main(command)
    printed, table = capfd.readouterr().out, (tmp_path / "table.md").read_text()
    assert "1 of the 4 trainings are left." in printed
    assert printed.count("with the paper preset on 2 × cpu") == 1
    assert weights_of(tmp_path / "seed-0/gmqs-ext") == first
    assert table in printed
    for model, line in zip(MODELS, table.splitlines()[2:], strict=False):
        metrics = json.loads((tmp_path / "seed-0" / model / "test/metrics.json").read_text())
        assert float(line.removeprefix(f"| `{model}` | ").split()[0]) == pytest.approx(
            metrics["rouge1"], abs=0.06
        )
    assert "| 32.2 / 11.6 / 31.2 |" in table.splitlines()[5]


def test_every_gpu_shares_each_training_and_scores_its_own_runs(shards, tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(paper_experiment, "choose_device", lambda _: paper_experiment.torch.device("cuda"))
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    monkeypatch.setattr(
        paper_experiment, "_hopgraph", lambda command, launcher: commands.append(launcher + command)
    )
    monkeypatch.setattr(paper_experiment.Experiment, "_minutes", lambda *_: 1)
    monkeypatch.setattr(paper_experiment.Experiment, "table", lambda _: ())
    main(["--data", str(shards), "--output", str(tmp_path)])
    trainings, evaluations = commands[:12], commands[12:]
    assert all("--nproc-per-node=3" in command for command in trainings)
    assert {word for command in trainings for word in command if "--seed" in word} == {
        f"--seed={n}" for n in range(3)
    }
    assert sorted(command[-1] for command in evaluations) == sorted(
        [f"--device=cuda:{n}" for n in range(3)] * 4
    )
