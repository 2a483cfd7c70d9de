"""Times the default pretrained writer against the same model run through plain transformers.

Both sides freeze the same weights, and both check their answers against the source.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..model.data.arrays import stack
from ..model.decoding.check import check
from ..model.devices import autocast, has_bf16, inference, to_device
from ..model.gmqs.backbone.task import BackboneTask
from ..model.gmqs.labels import steps_by_paragraph
from ..model.systems import load_predictor
from ..model.training.optimiser import MAX_GRADIENT_NORM, Optimiser
from ..model.training.run import Run
from ..pipeline.row import Row
from ..pipeline.shards import ShardFolder, read_rows
from ..train import train
from .timing import Work, measure, wait_for_gpu

EXAMPLES = 12
_FIRST_STEPS = 20  # enough training for the writer to produce real sentences for the check
_PLAIN_BATCH = 16  # how many passages `generate` is given at once
_LEARNING_RATE = 1e-5


class Passage(NamedTuple):
    example: int
    sentences: list[int]
    question: str
    text: str
    target: str


def compare(shards: str, work: Path, repeats: int, run: str | None = None) -> dict[str, Any]:
    if run is None:
        run = str(work / "backbone")
        flags: dict[str, Any] = {"preset": "small", "max_steps": _FIRST_STEPS, "dev_examples": 1}
        train(model="gmqs-abs-joint", data=[shards], output=run, overwrite=True, **flags)
    results: dict[str, Any] = {"sides": {}}
    for job, ours, plain in (
        ("training", _train_ours, _train_plain),
        ("answering", _answer_ours, _answer_plain),
    ):
        sides = {
            f"Writer {job}": partial(ours, run, shards),
            f"Plain {job}": partial(plain, run, shards, is_sorted=False),
            f"Sorted {job}": partial(plain, run, shards, is_sorted=True),
        }
        measured = measure(sides, repeats)
        results["sides"] |= measured
        our_rate, plain_rate, sorted_rate = (side["median"] for side in measured.values())
        results |= {f"{job}_vs_plain": our_rate / plain_rate, f"{job}_vs_sorted": our_rate / sorted_rate}
    return results


def _open(run: str, shards: str, split: str) -> tuple[BackboneTask, list[Row]]:
    task = load_predictor(Run(run), {})
    assert isinstance(task, BackboneTask)
    return task, list(read_rows(ShardFolder(shards).shards(split), limit=EXAMPLES))


def _timed(work: Callable[[list[Row]], object], rows: list[Row]) -> Work:
    """Warm up on one row, and return the work to time. It starts from text, so tokenising is included."""

    def run() -> int:
        work(rows)
        wait_for_gpu()
        return len(rows)

    work(rows[:1])
    return run


def _batches(items: list, size: int, length: Callable[[Any], int] | None) -> list[list]:
    items = sorted(items, key=length) if length else items
    return [items[start : start + size] for start in range(0, len(items), size)]


def _characters(row: Row) -> int:
    return sum(map(len, row["sentences"]))


def _train_ours(run: str, shards: str) -> Work:
    task, rows = _open(run, shards, "train")
    optimiser = Optimiser(task)

    def steps(rows: list[Row]) -> None:
        for step_rows in _batches(rows, task.settings.batch_size, _characters):  # as the loader buckets them
            batch = task.batcher.training_batch(stack(list(map(task.encode, step_rows))))
            optimiser.step([(to_device(batch, task.device), 1.0)], _LEARNING_RATE)

    return _timed(steps, rows)


def _answer_ours(run: str, shards: str) -> Work:
    task, rows = _open(run, shards, "dev")
    return _timed(lambda rows: list(task.predict(rows)), rows)


def plain_passages(task: BackboneTask, rows: list[Row]) -> list[Passage]:
    """Every passage of the rows. The plain side has no extractor to choose among them."""
    passages = []
    for number, row in enumerate(rows):
        steps = steps_by_paragraph(row) if task.settings.by_paragraph else None
        for sentences in task.batcher.passages(row):
            text = " ".join(row["sentences"][index] for index in sentences)
            paragraph = row["paragraphs"][sentences[0]]
            target = " ".join(row["answer"]) if steps is None else steps.get(paragraph, "")
            passages.append(Passage(number, sentences, row["question"], text, target))
    return passages


def plain_inputs(task: BackboneTask, passages: list[Passage]) -> Any:
    """Tokenise the passages, truncated to one window as is usual. Our side also reads what is beyond it."""
    prefix = task.tokenizer.decode(task.batcher.opening, skip_special_tokens=True)
    texts = [f"{prefix} {one.question}".strip() for one in passages], [one.text for one in passages]
    options = {"truncation": True, "max_length": task.batcher.window, "padding": True}
    return task.tokenizer(*texts, return_tensors="pt", **options).to(task.device)


def _train_plain(run: str, shards: str, is_sorted: bool) -> Work:
    """Train with our batch size. With `is_sorted`, each batch also has the same examples as ours."""
    task, rows = _open(run, shards, "train")
    model = task.network.train().backbone
    trained = [weights for weights in model.parameters() if weights.requires_grad]
    adam = torch.optim.Adam(trained, _LEARNING_RATE, fused=True)

    def steps(rows: list[Row]) -> None:
        for step_rows in _batches(rows, task.settings.batch_size, _characters if is_sorted else None):
            passages = [passage for passage in plain_passages(task, step_rows) if passage.target]
            options = {"truncation": True, "max_length": task.settings.max_answer_words + 1, "padding": True}
            labels = task.tokenizer(
                [one.target for one in passages], return_tensors="pt", **options
            ).input_ids
            labels = labels.masked_fill(labels == task.tokenizer.pad_token_id, -100).to(task.device)
            with autocast(task.device, has_bf16(task.device)):
                loss = model(**plain_inputs(task, passages), labels=labels, use_cache=False).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, MAX_GRADIENT_NORM)
            adam.step()
            adam.zero_grad()

    return _timed(steps, rows)


def _answer_plain(run: str, shards: str, is_sorted: bool) -> Work:
    task, rows = _open(run, shards, "dev")
    task.network.eval()

    def answer(rows: list[Row]) -> None:
        assert task.writer
        passages, written = plain_passages(task, rows), dict[tuple[int, int], list[int]]()
        for batch in _batches(passages, _PLAIN_BATCH, (lambda one: len(one.text)) if is_sorted else None):
            with inference():
                tokens = task.writer.generate(plain_inputs(task, batch))
            for passage, passage_tokens in zip(batch, tokens, strict=True):
                written[passage.example, passage.sentences[0]] = passage_tokens
        drafts = []
        for number, row in enumerate(rows):
            row_passages = [one.sentences for one in passages if one.example == number]
            texts = [(sentences, written[number, sentences[0]]) for sentences in row_passages]
            scores = torch.arange(len(row["sentences"])).numpy()  # a stand-in for the extractor's scores
            drafts.append(task.draft(row, texts, [0], scores))
        check(drafts, task.entailment)

    return _timed(answer, rows)
