import json
from dataclasses import replace

import numpy as np
import pytest
from support import evaluate, hopgraph, interrupt_at, weights_of

from hopgraph.ablate import variants
from hopgraph.model.gmqs.settings import small
from hopgraph.model.training.optimiser import Optimiser
from hopgraph.report.ablation import Ablation, Outcome, pronoun_groups, tabulate


def test_each_variant_changes_one_thing_and_has_its_own_folder():
    full, *others = variants("gmqs-abs-joint", small(), seed=0)
    assert full.changes == {}
    assert all(len(variant.changes) == 1 for variant in others)
    assert len({variant.folder for variant in (full, *others)}) == 1 + len(others)
    assert all(
        replace(small(), top_k=1, **v.changes) != replace(small(), top_k=1)
        for v in others
        if "seed" not in v.changes
    )
    varied = {name for variant in others for name in variant.changes}
    assert varied >= {"multi_hop", "relations", "hops", "extract_weight", "guide"}
    assert not {"extract_weight", "guide"} & {
        name for v in variants("gmqs-ext", small(), 0) for name in v.changes
    }


def test_an_interrupted_ablation_goes_on_and_repeats_no_work(shards, tmp_path, monkeypatch):
    command = ["ablate", "--model", "gmqs-ext", "--preset", "tiny", "--data", shards, "--output", tmp_path]
    command += ["--max-steps", 2, "--dev-examples", 2]
    with interrupt_at(5, 2), pytest.raises(SystemExit):
        hopgraph(*command)
    assert len(list(tmp_path.glob("*/scores.json"))) == 2
    hopgraph(*command)
    table, runs = (tmp_path / "table.md").read_text(), [path.parent for path in tmp_path.glob("*/run.json")]
    assert len(table.splitlines()) - 2 == len(runs) == len({weights_of(run)["gmqs"] for run in runs})
    assert {path.name for path in tmp_path.glob("*.png")} == {"hops.png", "curves.png", "pronouns.png"}
    assert (
        f"| Full model | {evaluate(shards, tmp_path / 'test', '--run', tmp_path / 'full')[0]['rouge1']:.2f} "
        in table
    )

    monkeypatch.delattr(Optimiser, "step")
    hopgraph(*command)
    assert (tmp_path / "table.md").read_text() == table
    hopgraph(*command, "--limit", 1)
    assert len(json.loads((tmp_path / "full" / "scores.json").read_text())["scores"]) == 1


def test_intervals_are_paired():
    scores = np.random.default_rng(0).uniform(0, 90, (50, 3))
    outcomes = [
        Outcome(Ablation(name, {}), scores + gain, {}, 1) for name, gain in (("Full", 0), ("Better", 0.5))
    ]
    assert tabulate(outcomes).splitlines()[-1] == "| Better" + " | +0.50 (+0.50 to +0.50)" * 3 + " | 1.0 |"


def test_pronouns_are_counted_in_the_document():
    rows = [{"tokens": [["It"], ["They", "item"] * count]} for count in (0, 0, 0, 0, 0, 0, 1, 2, 8, 9)]
    groups = {name: np.flatnonzero(mask).tolist() for name, mask in pronoun_groups(rows).items()}
    assert groups == {"0-0": [0, 1, 2, 3, 4, 5], "1-2": [6, 7], "8-9": [8, 9]}


def test_evaluate_gives_paired_differences_from_an_earlier_evaluation(shards, tmp_path, capsys):
    lead, _ = evaluate(shards, tmp_path / "lead", "--baseline", "lead3")
    oracle, _ = evaluate(shards, tmp_path / "oracle", "--baseline", "oracle", "--against", tmp_path / "lead")
    assert oracle["against"]["rouge1"] == pytest.approx(oracle["rouge1"] - lead["rouge1"], abs=0.011)
    assert oracle["faults"]["answers"]["unsupported_numbers"] == 0
    assert "Paired differences from" in capsys.readouterr().out
    assert "Paired differences from" in (tmp_path / "oracle" / "report.html").read_text()
    for flags, message in (
        (["--split", "dev", "--against", tmp_path / "lead"], "other examples"),
        (["--against", shards], "missing"),
    ):
        with pytest.raises(SystemExit, match=message):
            evaluate(shards, tmp_path / "refused", "--baseline", "lead3", *flags)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("predictions.jsonl", ["evaluate", "--baseline=lead3"]),
        ("metrics.json", ["evaluate", "--baseline=lead3"]),
        ("table.md", ["ablate", "--model=gmqs-ext", "--preset=tiny", "--max-steps=1"]),
    ],
)
def test_a_users_own_file_in_the_output_folder_is_kept(shards, tmp_path, name, command):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(SystemExit, match="did not write"):
        hopgraph(*command, "--data", shards, "--output", tmp_path)
    assert (tmp_path / name).read_text() == '{"mine": 1}'
