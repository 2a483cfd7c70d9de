import json
from dataclasses import replace

import numpy as np
import pytest
from support import evaluate, hopgraph, interrupt_at, untrained, weights_of

from hopgraph.ablate import variants
from hopgraph.model.gmqs.settings import small, tiny
from hopgraph.model.scoring.intervals import summarise_seeds
from hopgraph.model.training.optimiser import Optimiser
from hopgraph.report.ablation import Ablation, Outcome, ScoredRun, pronoun_groups, tabulate


def test_each_variant_changes_one_thing_and_has_its_own_folder():
    full, *others = variants("gmqs-abs-joint", small())
    assert full.changes == {}
    assert all(len(variant.changes) == 1 for variant in others)
    assert len({variant.folder for variant in (full, *others)}) == 1 + len(others)
    assert all(replace(small(), **variant.changes) != small() for variant in others)
    varied = {name for variant in others for name in variant.changes}
    assert varied >= {"multi_hop", "relations", "hops", "extract_weight", "guide"}
    assert not {"extract_weight", "guide"} & {
        name for v in variants("gmqs-ext", small()) for name in v.changes
    }


def initial_weights(shards, model, **changes):
    return untrained(shards, model, **{"forecast": True} | changes).network.state_dict()


def test_the_weights_that_two_variants_share_start_equal(shards):
    full = initial_weights(shards, "gmqs-ext-joint")
    changes = [variant.changes for variant in variants("gmqs-ext-joint", replace(tiny(), forecast=True))]
    others = [initial_weights(shards, "gmqs-ext-joint", **one) for one in (*changes, {"sentence_layers": 2})]
    for weights in (*others, *(initial_weights(shards, model) for model in ("gmqs-ext", "gmqs-abs"))):
        shared = [name for name in weights.keys() & full.keys() if weights[name].shape == full[name].shape]
        assert len(shared) > len(full) / 3
        differing = {name for name in shared if not weights[name].equal(full[name])}
        assert differing <= {
            "generator.pointer.vocabulary.weight"
        }  # it is the embeddings where they are tied


@pytest.mark.parametrize("module", ["rgat", "rgcn"])
def test_a_relation_starts_the_same_whichever_is_left_out(shards, module):
    names = ["semantic", "topical", "coreference"]
    full = initial_weights(shards, "gmqs-ext", multi_hop=module)
    for left_out in range(3):
        kept = [number for number in range(3) if number != left_out]
        relations = ",".join(names[number] for number in kept)
        weights = initial_weights(shards, "gmqs-ext", multi_hop=module, relations=relations)
        for name in (name for name in full if ".hops." in name):
            assert weights[name].equal(full[name].unflatten(0, (3, -1))[kept].flatten(0, 1))
    first, second, _ = full["multi_hop.hops.0.projection.weight"].chunk(3)
    assert not first.equal(second)
    assert not first.equal(full["multi_hop.hops.1.projection.weight"].chunk(3)[0])


def test_an_interrupted_ablation_goes_on_and_repeats_no_work(shards, tmp_path, monkeypatch):
    command = ["ablate", "--model", "gmqs-ext", "--preset", "tiny", "--data", shards, "--output", tmp_path]
    command += ["--max-steps", 2, "--dev-examples", 2, "--seeds", 2, "--vary", "relations,hops,no-graph"]
    with interrupt_at(5, 2), pytest.raises(SystemExit):
        hopgraph(*command)
    assert len(list(tmp_path.glob("*/*/scores.json"))) == 2
    hopgraph(*command)
    table, runs = (tmp_path / "table.md").read_text(), [path.parent for path in tmp_path.glob("*/*/run.json")]
    assert 2 * (table.count("\n|") - 1) == len(runs) == len({weights_of(run)["gmqs"] for run in runs}) == 16
    assert {path.name for path in tmp_path.glob("*.png")} == {"hops.png", "curves.png", "pronouns.png"}
    by_seed = [evaluate(shards, tmp_path / "test", "--run", run)[0] for run in tmp_path.glob("seed-*/full")]
    mean = float(table.partition("| Full model | ")[2].split()[0])
    assert mean == pytest.approx(np.mean([metrics["rouge1"] for metrics in by_seed]), abs=0.011)

    monkeypatch.delattr(Optimiser, "step")
    hopgraph(*command)
    assert (tmp_path / "table.md").read_text() == table
    hopgraph(*command, "--limit", 1, "--vary", "no-graph")
    assert len(json.loads((tmp_path / "seed-1/full/scores.json").read_text())["scores"]) == 1
    with pytest.raises(SystemExit, match=r"--vary takes one or more of multi-hop,relations,hops"):
        hopgraph(*command, "--vary", "guide")


def differences(gains):
    """The last row of a table, for a variant that gains so much with each seed."""
    scores = np.random.default_rng(0).uniform(0, 90, (len(gains), 50, 1))
    outcomes = [
        Outcome(
            Ablation(name, {}),
            [ScoredRun(of_seed, {}, 1) for of_seed in scores + np.reshape(gain, (-1, 1, 1))],
        )
        for name, gain in (("Full", 0), ("Other", gains))
    ]
    return tabulate(outcomes, ["F1"]).splitlines()[3]


def test_intervals_are_paired_and_cover_the_spread_between_seeds():
    assert differences([0.5, 0.5, 0.5]) == "| Other | +0.50 (+0.50 to +0.50) | 1.0 |"
    assert differences([1, 2, 3]) == "| Other | +2.00 (-0.48 to +4.48) | 1.0 |"  # Student's t is 4.30


@pytest.mark.parametrize("seed_spread", [0, 0.3, 3])
def test_a_change_that_does_nothing_is_seldom_significant(seed_spread):
    normal, trials = np.random.default_rng(0).normal, 1_000
    scores = (
        normal(0, seed_spread, (3, 1, trials))
        + normal(0, 3, (1, 100, trials))
        + normal(0, 3, (3, 100, trials))
    )
    intervals = summarise_seeds(scores, range(trials))["intervals"].values()
    assert 0 < sum(low > 0 or high < 0 for low, high in intervals) < 0.065 * trials


def test_pronouns_are_counted_in_the_document():
    rows = [{"tokens": [["It"], ["They", "item"] * count]} for count in (0, 0, 0, 0, 0, 0, 1, 2, 8, 9)]
    groups = {name: np.flatnonzero(mask).tolist() for name, mask in pronoun_groups(rows).items()}
    assert groups == {"0-0": [0, 1, 2, 3, 4, 5], "1-2": [6, 7], "8-9": [8, 9]}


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
