"""Measures each comparison rule: answer F1 on the questions that it decides, with and without the rule."""

import argparse
from collections import defaultdict

import numpy as np

from ..model.comparison.guesses import guess
from ..model.comparison.verdicts import compare
from ..model.hgn.system import load
from ..model.scoring.hotpotqa import best_answer_scores
from ..model.training.run import Run
from ..pipeline.shards import ShardFolder, read_rows


def tabulate(run: str, shards: str, split: str) -> str:
    """A Markdown table with a row for each rule.

    Without a rule, its questions fall back to the judge, and to the reader if the judge gives no answer.
    """
    system = load(Run(run), None, {})
    reader, rows = system.reader, list(read_rows(ShardFolder(shards).shards(split)))
    assert reader
    scores = defaultdict[str, list[list[float]]](list)
    for row, selection in zip(rows, system.selector.select(rows), strict=True):
        passages = reader.titled_texts(row, selection)[1]
        if not (found := compare(row["question"], passages)):
            continue
        judged = guess(row["question"], found._replace(answer=""), passages, reader.judge.read)
        if answers := [comparison for comparison in (found, judged) if comparison.answer]:
            without = answers[1].answer if len(answers) > 1 else reader.read([row], [selection])[0].text
            pair = [best_answer_scores(text, row)["f1"] for text in (answers[0].answer, without)]
            scores[answers[0].rule].append(pair)
    lines = [f"| Rule, on {len(rows):,} questions | Decides | F1 with | F1 without |", "|---|---|---|---|"]
    for rule, pairs in sorted(scores.items(), key=lambda item: -len(item[1])):
        lines.append("| {} | {} | {:.1f} | {:.1f} |".format(rule, len(pairs), *np.mean(pairs, axis=0)))
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m hopgraph.benchmarks.hgn_comparisons", description=__doc__
    )
    parser.add_argument("--run", default="runs/hotpotqa/hgn")
    parser.add_argument("--shards", default="data/shards/hotpotqa")
    parser.add_argument("--split", default="dev")
    print(tabulate(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
