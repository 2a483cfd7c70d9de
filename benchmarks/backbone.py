"""The default generator on a CPU, against the same pretrained model in plain transformers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from ..model.data.arrays import stack
from ..model.devices import autocast, has_bf16, to_device
from ..model.gmqs.backbone.task import REPEAT, BackboneTask
from ..model.pretrained import load_config, load_model, loading
from ..model.systems import load_predictor
from ..model.training.optimiser import MAX_GRADIENT_NORM, Optimiser
from ..model.training.run import Run
from ..pipeline.row import Row
from ..pipeline.shards import ShardFolder, read_rows
from ..train import train
from .timing import Work, measure, wait_for_gpu

ANSWER_TOKENS = 60  # WikiHow's average. Both searches are made to write exactly this many.
ANSWERED, TRAINED_BATCHES = 32, 4
_FIRST_STEPS = 20  # so that the judge is given sentences, as it is in use
_RATE = 1e-5


def compare(shards: str, work: Path, repeats: int) -> dict[str, Any]:
    run = str(work / "backbone")
    flags: dict[str, Any] = {
        "preset": "small",
        "max_steps": _FIRST_STEPS,
        "dev_examples": 1,
        "overwrite": True,
    }
    train(model="gmqs-abs-joint", data=[shards], output=run, **flags)
    training: dict[str, Callable[[str, str], Work]] = {
        "Backbone training": _train_ours,
        "Plain fine-tuning": partial(_train_plain, is_lightened=False),
        "Lightened fine-tuning": partial(_train_plain, is_lightened=True),
    }
    searches: dict[str, Callable[[str, str], Work]] = {
        "Backbone answering": _answer_ours,
        "Plain generate": _answer_plain,
    }
    sides: dict[str, Any] = {}
    for group in (training, searches):
        sides |= measure({name: partial(side, run, shards) for name, side in group.items()}, repeats)
    ours, plain, lightened, answering, generating = (side["median"] for side in sides.values())
    return {
        "backbone_vs_fine_tuning": ours / plain,
        "backbone_vs_lightened": ours / lightened,
        "backbone_vs_generate": answering / generating,
        "sides": sides,
    }


def _task(run: str) -> BackboneTask:
    lengths = dict.fromkeys(("min_answer_words", "max_answer_words"), ANSWER_TOKENS)
    task = load_predictor(Run(run), lengths)
    assert isinstance(task, BackboneTask)
    return task


def _rows(shards: str, count: int) -> list[Row]:
    """By length, as both trainers would bucket them."""
    rows = read_rows(ShardFolder(shards).shards("train"), limit=count)
    return sorted(rows, key=lambda row: sum(map(len, row["sentences"])))


def _batches(task: BackboneTask, shards: str) -> list[list[Row]]:
    size = task.settings.batch_size
    rows = _rows(shards, size * TRAINED_BATCHES)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _timed(step: Callable[[list[Row]], object], batches: list[list[Row]]) -> Work:
    """Both sides start from text."""

    def run() -> int:
        for batch in batches:
            step(batch)
        wait_for_gpu()
        return sum(map(len, batches))

    step(batches[0][:2])
    return run


def _train_ours(run: str, shards: str) -> Work:
    task = _task(run)
    optimiser = Optimiser(task)

    def step(rows: list[Row]) -> None:
        batch = task.batcher.training_batch(stack(list(map(task.encode, rows))))
        optimiser.step([(to_device(batch, task.device), 1.0)], _RATE)

    return _timed(step, _batches(task, shards))


def _plain_inputs(task: BackboneTask, rows: list[Row]) -> Any:
    """Cut to one window, as is usual. Ours reads the rest too."""
    texts = [row["question"] for row in rows], [" ".join(row["sentences"]) for row in rows]
    options = {"truncation": True, "max_length": task.batcher.window, "padding": True}
    return task.tokenizer(*texts, return_tensors="pt", **options).to(task.device)


def _train_plain(run: str, shards: str, is_lightened: bool) -> Work:
    """Lightened, it has our frozen weights and our dropout, so that only the graph and the code differ."""
    task = _task(run)
    if is_lightened:
        model = task.network.train().backbone
    else:
        with loading(name := task.settings.backbone):
            model = load_model(transformers.AutoModelForSeq2SeqLM, load_config(name), name)
        model.to(task.device).train()
    adam = torch.optim.Adam(model.parameters(), _RATE, fused=True)

    def step(rows: list[Row]) -> None:
        answers = [" ".join(row["answer"]) for row in rows]
        options = {"truncation": True, "max_length": ANSWER_TOKENS + 1, "padding": True}
        labels = task.tokenizer(answers, return_tensors="pt", **options).input_ids.to(task.device)
        labels[labels == task.tokenizer.pad_token_id] = -100
        with autocast(task.device, has_bf16(task.device)):
            loss = model(**_plain_inputs(task, rows), labels=labels, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
        adam.step()
        adam.zero_grad()

    return _timed(step, _batches(task, shards))


def _answer_ours(run: str, shards: str) -> Work:
    """With the graph, guided decoding and the judge."""
    task = _task(run)
    return _timed(lambda rows: list(task.predict(rows)), [_rows(shards, ANSWERED)])


def _answer_plain(run: str, shards: str) -> Work:
    task = _task(run)
    options = {"num_beams": task.settings.beam_size, "no_repeat_ngram_size": REPEAT}
    options |= {"min_new_tokens": ANSWER_TOKENS, "max_new_tokens": ANSWER_TOKENS}

    def search(rows: list[Row]) -> None:
        task.tokenizer.batch_decode(
            task.network.eval().backbone.generate(**_plain_inputs(task, rows), **options)
        )

    rows = _rows(shards, ANSWERED)
    batches = task.batches(list(map(task.encode, rows)))
    return _timed(search, [[rows[index] for index in batch] for batch in batches])
