"""`hopgraph ablate`: train GMQS with one setting changed at a time, and compare each with the full model."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hopgraph.errors import UserError
from hopgraph.model.devices import choose_device, default_preset
from hopgraph.model.gmqs.defaults import by_labels, choose_backbone, has_links
from hopgraph.model.gmqs.settings import HOP_MODULES, Settings, from_preset
from hopgraph.model.prediction import Prediction, evidence_indexes
from hopgraph.model.scoring.hotpotqa import support_scores
from hopgraph.model.scoring.rouge import Rouge
from hopgraph.model.settings import chosen_names, flag
from hopgraph.model.systems import find_system, load_predictor
from hopgraph.model.training.run import Run, read_log
from hopgraph.pipeline.beam.files import replacing
from hopgraph.pipeline.datasets import ANSWER, SUPPORT
from hopgraph.pipeline.paths import Folder, as_text
from hopgraph.pipeline.row import Row
from hopgraph.pipeline.shards import read_rows, shard_folders
from hopgraph.report.ablation import PLOTS, Ablation, Outcome, ScoredRun, plot_ablation, tabulate
from hopgraph.report.outputs import refuse_foreign_files
from hopgraph.train import train

HOPS = (1, 2, 3, 4)
EXTRACT_WEIGHTS = (0.1, 0.5, 1.0, 2.0)
ROUGE_MEASURES, SUPPORT_MEASURES = ("ROUGE-1", "ROUGE-2", "ROUGE-Lsum"), ("Support F1", "Support EM")
ROUGE_TYPES = ("rouge1", "rouge2", "rougeLsum")
_CURVE_POINTS = 5
_NO_GRAPH = "no-graph"

Scorer = Callable[[Row, Prediction], list[float] | None]


def ablate(
    *,
    model: str,
    data: Folder | Sequence[Folder],
    output: Folder,
    max_steps: int,
    preset: str | None = None,
    seed: int = 0,
    seeds: int = 3,
    vary: str | None = None,
    split: str | None = None,
    limit: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    **changes: Any,
) -> str:
    """Train and score every variant, write table.md and the plots, and return the table.

    The full model is the preset with `changes`, and each variant differs from it in one setting.
    """
    if seeds < 1:
        raise UserError(f"--seeds must be at least 1, not {seeds}.")
    folders, parts = shard_folders(data), find_system(model).variant
    chosen_device = choose_device(device)
    preset = preset or default_preset(chosen_device)
    # Every variant takes the same steps, so none may stop early.
    changes = {
        "dev_every": math.ceil(max_steps / _CURVE_POINTS),
        "patience": max_steps,
        "epochs": max_steps,
        "supporting_facts": by_labels(folders, parts)["supporting_facts"],
        "sentence_labels": "rouge",  # runs without supporting facts are compared by ROUGE, as in the paper
    } | as_text(changes)
    examples = sum(shard.rows for folder in folders for shard in folder.shards("train"))
    backbone = choose_backbone(parts, preset, changes, examples, chosen_device.type == "cpu").name
    full = from_preset(
        model, preset, changes | {"backbone": backbone}, parts.is_abstractive, has_links(folders)
    )
    if full.multi_hop not in ("rgat", "rgcn") or not full.hops:
        raise UserError(
            "The full model needs a graph to take apart: --multi-hop rgat or rgcn, and some --hops."
        )
    label, score, measures = (
        (SUPPORT, fact_scores, SUPPORT_MEASURES)
        if full.supporting_facts
        else (ANSWER, rouge_scores, ROUGE_MEASURES)
    )
    split = split or folders[0].reported_split
    rows = [row for row in read_rows(folders[0].shards(split), limit=limit) if row.get(label)]
    if not rows:
        raise UserError(f"No {split} example of {folders[0].path} has its {label}, so none can be scored.")
    planned = _chosen(list(variants(model, full)), vary)
    if not any(Path(output).glob("**/full/scores.json")):
        refuse_foreign_files(Path(output), ("table.md", *PLOTS))

    flags = {"model": model, "data": data, "preset": preset, "max_steps": max_steps, "device": device}
    flags |= {"overwrite": overwrite} | changes
    if not full.backbone:  # said explicitly, so that no variant gets one by default
        flags["backbone"] = "none"
    outcomes = []
    for number, variant in enumerate(planned, start=1):
        by_seed = []
        for run_seed in range(seed, seed + seeds):
            print(f"\n{number} of {len(planned)}: {variant.name}, seed {run_seed}", flush=True)
            folder = Path(output, f"seed-{run_seed}", variant.folder)
            by_seed.append(run_ablation(variant, folder, flags | {"seed": run_seed}, rows, score))
        outcomes.append(Outcome(variant, by_seed))
    table = tabulate(outcomes, measures)
    Path(output, "table.md").write_text(table + "\n", encoding="utf-8")
    plot_ablation(outcomes, measures[0], full, rows, Path(output))
    return table


def variants(model: str, full: Settings) -> Iterator[Ablation]:
    """The full model, and then each variant that changes one of its settings."""
    parts = find_system(model).variant
    yield Ablation("Full model", {})
    for module in HOP_MODULES:
        if module != full.multi_hop:
            yield Ablation(
                "No multi-hop" if module == "none" else f"With {module.upper()}", {"multi_hop": module}
            )
    for relation in full.relation_names:
        if others := [name for name in full.relation_names if name != relation]:
            yield Ablation(f"No {relation} edges", {"relations": ",".join(others)})
    for hops in HOPS:
        if hops != full.hops:
            yield Ablation("1 hop" if hops == 1 else f"{hops} hops", {"hops": hops})
    for weight in EXTRACT_WEIGHTS:
        if parts.is_joint and weight != full.extract_weight:
            yield Ablation(f"λ = {weight:g}", {"extract_weight": weight})

    has_decoder, is_rgat = parts.has_generator and not full.backbone, full.multi_hop == "rgat"
    # Our additions, and whether each has any effect on this model.
    applies = {
        "residual_hops": True,
        "gated_hops": full.residual_hops,
        "edge_strengths": is_rgat,
        "degree_scaling": is_rgat,
        "cues": True,
        "guide": has_decoder,
        "tied_embeddings": has_decoder,
        "forecast": not (parts.is_abstractive or full.supporting_facts),
        "decay": True,
    }
    for name in [name for name, has_effect in applies.items() if has_effect]:
        is_on = getattr(full, name)
        yield Ablation(f"{'No' if is_on else 'With'} {name.replace('_', ' ')}", {name: not is_on})


def _chosen(every: list[Ablation], vary: str | None) -> list[Ablation]:
    """The full model and the variants that `--vary` asks for.

    It names settings as their flags do. `no-graph` names the variant that has no multi-hop module.
    """
    full, *others = every
    names = [flag(name).removeprefix("--") for variant in others for name in variant.changes]
    if vary is None:
        return every
    wanted = chosen_names("vary", vary.replace("_", "-"), [*dict.fromkeys(names), _NO_GRAPH], "")
    return [full] + [
        variant
        for variant, name in zip(others, names, strict=True)
        if name in wanted or (_NO_GRAPH in wanted and variant.changes == {"multi_hop": "none"})
    ]


def run_ablation(
    variant: Ablation, folder: Path, flags: dict[str, Any], rows: list[Row], score: Scorer
) -> ScoredRun:
    """Train with `flags` and the variant's changes, and score the answer to each row.

    The scores are saved in the run's folder, and are reused until the run or the rows change.
    """
    train(**flags | variant.changes, output=str(folder))
    run, answering = Run(str(folder), flags.get("device", "auto")), variant.answering or {}
    path, saved = Path(run.folder, "scores.json"), {}
    about = {"run": run.description, "answering": answering, "ids": [row["id"] for row in rows]}
    with suppress(FileNotFoundError, ValueError):
        saved = json.loads(path.read_text())
    if saved.get("about") != about:
        predictions = load_predictor(run, answering).predict(rows)
        saved = {"about": about, "scores": list(map(score, rows, predictions))}
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(saved))
    curve = {entry["step"]: entry["dev"] for entry in read_log(run.folder) if "dev" in entry}
    return ScoredRun(np.array(saved["scores"]), curve, sum(run.description["finished"].values()))


def rouge_scores(row: Row, prediction: Prediction) -> list[float]:
    return Rouge(ROUGE_TYPES)("\n".join(row["answer"]), prediction["answer"])


def fact_scores(row: Row, prediction: Prediction) -> list[float]:
    scores = support_scores(evidence_indexes(row, prediction), row["support"])
    return [scores["f1"], scores["em"]]
