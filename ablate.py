"""`hopgraph ablate`: train GMQS with one setting changed at a time, and compare each with the full model."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hopgraph.errors import UserError
from hopgraph.model.devices import choose_device, default_preset
from hopgraph.model.gmqs.defaults import choose_backbone
from hopgraph.model.gmqs.settings import HOP_MODULES, Settings, from_preset
from hopgraph.model.prediction import Prediction
from hopgraph.model.scoring.rouge import Rouge
from hopgraph.model.systems import find_system, load_predictor
from hopgraph.model.training.run import Run, read_log
from hopgraph.pipeline.beam.files import replacing
from hopgraph.pipeline.row import Row
from hopgraph.pipeline.shards import ShardFolder, read_rows
from hopgraph.report.ablation import MEASURES, Ablation, Outcome, plot_ablation, tabulate
from hopgraph.report.outputs import refuse_foreign_files
from hopgraph.train import train

HOPS = (1, 2, 3, 4)
EXTRACT_WEIGHTS = (0.1, 0.5, 1.0, 2.0)
_CURVE_POINTS = 5

Scorer = Callable[[Row, Prediction], list[float] | None]


def ablate(
    *,
    model: str,
    data: Sequence[str],
    output: str,
    max_steps: int,
    preset: str | None = None,
    seed: int = 0,
    split: str = "test",
    limit: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    **changes: Any,
) -> str:
    """Write table.md and three plots, and give the table. `changes` to the preset make the full model."""
    rows = [row for row in read_rows(ShardFolder(data[0]).shards(split), limit=limit) if row["answer"]]
    if not rows:
        raise UserError(f"{data[0]} has no {split} examples with answers, so nothing could be compared.")
    chosen_device = choose_device(device)
    preset = preset or default_preset(chosen_device)
    # Every variant takes the same steps, so none may stop early.
    changes = {
        "dev_every": -(-max_steps // _CURVE_POINTS),
        "patience": max_steps,
        "epochs": max_steps,
        # The runs are compared by ROUGE, as the paper's are.
        "supporting_facts": False,
        "sentence_labels": "rouge",
    } | changes
    parts = find_system(model).variant
    examples = sum(shard.rows for path in data for shard in ShardFolder(path).shards("train"))
    backbone = choose_backbone(parts, preset, changes, examples, chosen_device.type == "cpu").name
    full, outcomes = from_preset(model, preset, changes | {"backbone": backbone}, parts.is_abstractive), []
    if full.multi_hop not in ("rgat", "rgcn") or not full.hops:
        raise UserError(
            "The full model needs a graph to take apart: --multi-hop rgat or rgcn, and some --hops."
        )
    planned = list(variants(model, full, seed))
    if not Path(output, planned[0].folder, "scores.json").exists():
        refuse_foreign_files(Path(output), ("table.md", "hops.png", "curves.png", "pronouns.png"))
    flags = {"model": model, "data": data, "preset": preset, "max_steps": max_steps, "seed": seed}
    flags |= {"device": device, "overwrite": overwrite} | changes
    for number, variant in enumerate(planned, start=1):
        print(f"\n{number} of {len(planned)}: {variant.name}", flush=True)
        outcomes.append(run_ablation(variant, Path(output, variant.folder), flags, rows, rouge_scores))
    table = tabulate(outcomes)
    Path(output, "table.md").write_text(table + "\n", encoding="utf-8")
    plot_ablation(outcomes, full, rows, Path(output))
    return table


def variants(model: str, full: Settings, seed: int) -> Iterator[Ablation]:
    parts = find_system(model).variant
    yield Ablation("Full model", {})
    yield Ablation("Another seed", {"seed": seed + 1})  # the noise that the other rows must exceed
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
            yield Ablation(f"{hops} hop{'s' * (hops > 1)}", {"hops": hops})
    for weight in EXTRACT_WEIGHTS:
        if parts.is_joint and weight != full.extract_weight:
            yield Ablation(f"λ = {weight:g}", {"extract_weight": weight})

    switches = {"residual_hops": True, "degree_scaling": full.multi_hop == "rgat", "cues": True}
    switches |= {"forecast": not parts.is_abstractive, "guide": parts.has_generator and not full.backbone}
    for name in filter(switches.get, switches):
        is_on = getattr(full, name)
        yield Ablation(f"{'No' if is_on else 'With'} {name.replace('_', ' ')}", {name: not is_on})


def run_ablation(
    variant: Ablation, folder: Path, flags: dict[str, Any], rows: list[Row], score: Scorer
) -> Outcome:
    """Train with `flags` and the variant's changes, and score the answer to each row.

    Scores are kept with the run, and hold for as long as it and the rows are the same.
    """
    train(**flags | variant.changes, output=str(folder))
    run, answering = Run(str(folder), flags.get("device", "auto")), variant.answering or {}
    path, kept = Path(run.folder, "scores.json"), {}
    about = {"run": run.description, "answering": answering, "ids": [row["id"] for row in rows]}
    with suppress(FileNotFoundError, ValueError):
        kept = json.loads(path.read_text())
    if kept.get("about") != about:
        kept = {
            "about": about,
            "scores": list(map(score, rows, load_predictor(run, answering).predict(rows))),
        }
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(kept))
    curve = {entry["step"]: entry["dev"] for entry in read_log(run.folder) if "dev" in entry}
    return Outcome(variant, np.array(kept["scores"]), curve, sum(run.description["finished"].values()))


def rouge_scores(row: Row, prediction: Prediction) -> list[float]:
    return Rouge(list(MEASURES))("\n".join(row["answer"]), prediction["answer"])
