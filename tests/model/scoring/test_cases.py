"""Inputs on which a score would mislead, unless `evaluate` allowed for them or gave a warning."""

import json

from support import CASES, evaluate
from support.raw import quick_preprocess


def prepared(dataset, name, shards, output):
    flags = {"fitted": str(shards)}
    quick_preprocess(dataset=dataset, input=str(CASES / "records" / name), output=str(output), **flags)
    return output


def test_rejected_questions_count_in_the_leaderboards_scores_and_file(shards, tmp_path, capsys):
    name = "hotpot-empty-context-dev.json"
    data = prepared("hotpotqa", name, shards, tmp_path / "shards")
    metrics, predictions = evaluate(data, tmp_path / "dev", "--baseline", "lead3")
    leaderboard = json.loads((tmp_path / "dev/hotpot_predictions.json").read_text())
    ids = {record["_id"] for record in json.loads((CASES / "records" / name).read_text())}
    assert leaderboard["answer"].keys() == leaderboard["sp"].keys() == ids
    assert (metrics["scored"], metrics["rejected"], len(predictions)) == (5, 2, 3)
    assert metrics["sp_recall"] <= 60
    assert "2 of these were rejected" in capsys.readouterr().out


def test_references_that_rouge_cannot_read_are_warned_of(shards, tmp_path, capsys):
    data = prepared("custom", "other-scripts.jsonl", shards, tmp_path / "shards")
    evaluate(data, tmp_path / "test", "--baseline", "lead3")
    assert "sees few or no words" in capsys.readouterr().out
    evaluate(shards, tmp_path / "english", "--baseline", "lead3")
    assert "Warning" not in capsys.readouterr().out
