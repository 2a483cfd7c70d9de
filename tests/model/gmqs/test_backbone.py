"""GMQS on a backbone, against the backbone as transformers runs it."""

import json
import shutil
from functools import cache

import pytest
import torch
import transformers
from safetensors.torch import save_model
from support import SAMPLE, answered, evaluate, hopgraph, interrupt_at, weights_of
from support.backbones import save_backbone, untrained

from hopgraph.answer import Answerer
from hopgraph.model.data.arrays import stack
from hopgraph.model.gmqs.backbone import network
from hopgraph.model.gmqs.backbone.network import NO_PARAGRAPH, CoverageBias
from hopgraph.model.gmqs.backbone.stepper import BackboneStepper
from hopgraph.model.gmqs.backbone.task import REPEAT
from hopgraph.model.training.weights import load_weights
from hopgraph.pipeline.annotate.stems import stems
from hopgraph.train import train

generators = pytest.mark.parametrize("family", ["t5", "bart"])


@pytest.fixture(scope="module")
def backbone(shards, tmp_path_factory):
    return cache(lambda family: save_backbone(family, shards, tmp_path_factory.mktemp(family)))


def with_scores(system):
    torch.nn.init.normal_(system.network.extractor.weight)
    for weights in system.network.coverage.parameters() if system.network.coverage else ():
        torch.nn.init.normal_(weights)
    return system


def batch_of(system, rows):
    return system.batcher.training_batch(stack([system.encode(row) for row in rows]))


def source_of(system, batch):
    return system.network.source(*system.network.read(batch), batch)


def own_input(tokenizer, row, prefix=""):
    texts = tokenizer(row["question"], " ".join(row["sentences"]), return_tensors="pt")
    if prefix:
        pieces = torch.cat(
            [torch.tensor([tokenizer.encode(prefix, add_special_tokens=False)]), texts.input_ids], dim=1
        )
        return {"input_ids": pieces}
    return texts


@generators
@torch.no_grad()
def test_before_training_the_generator_is_the_backbone(backbone, rows, family):
    system = untrained(
        backbone(family), beam_size=1, min_answer_words=12, max_answer_words=12, forecast=False
    )
    stock, tokenizer = transformers.AutoModelForSeq2SeqLM.from_pretrained(backbone(family)), system.tokenizer
    opening = int(family == "bart")  # <s>, which is given and not predicted
    logits, answers = [], []
    for row in rows:
        texts = own_input(tokenizer, row, "summarize:" if family == "t5" else "")
        labels = tokenizer(" ".join(row["answer"]), return_tensors="pt").input_ids[:, : opening + 13]
        logits.append(stock(**texts, labels=labels).logits[0, opening:])
        written = stock.generate(
            **texts,
            decoder_input_ids=torch.tensor([[1, 3]] if opening else [[0]]),
            max_new_tokens=12,
            no_repeat_ngram_size=REPEAT,
            suppress_tokens=tokenizer.all_special_ids,
        )
        answers.append(written[0, -12:].tolist())

    batch = batch_of(system, rows)
    ours = system.network.answer_logits(source_of(system, batch), batch)
    torch.testing.assert_close(ours, torch.cat(logits), atol=1e-3, rtol=1e-3)
    assert answered(system, rows).answers == answers


@torch.no_grad()
def test_an_encoder_gets_the_input_that_its_tokenizer_would_give(backbone, rows):
    system = untrained(backbone("bert"), "gmqs-ext")
    stock = transformers.AutoModel.from_pretrained(backbone("bert"))
    expected = [stock(**own_input(system.tokenizer, row)).last_hidden_state[0] for row in rows]
    torch.testing.assert_close(system.network.read(batch_of(system, rows))[1], torch.cat(expected))


@generators
@pytest.mark.parametrize("multi_hop", ["rgat", "none"])
def test_the_graphs_scores_steer_the_decoder_and_learn_from_it(backbone, rows, family, multi_hop):
    system = untrained(backbone(family), "gmqs-abs", multi_hop=multi_hop, guide=False)
    batch = batch_of(system, rows)
    before = system.network(batch)["loss"]
    after = with_scores(system).network(batch)["loss"]
    assert (after != before) == (multi_hop == "rgat")
    after.backward()
    assert all(weights.grad.any() for weights in system.network.multi_hop.parameters())


@generators
@torch.no_grad()
def test_cached_steps_equal_uncached_ones_when_beams_swap(backbone, rows, family):
    system = with_scores(untrained(backbone(family)))
    source, stop = source_of(system, batch_of(system, rows[:2])), system.tokenizer.convert_tokens_to_ids(".")
    stepper = BackboneStepper(system.network, source, beams=2)
    written = torch.tensor([system.network.prompt] * 4)
    cached = stepper(written[:, -1], torch.arange(4))
    for step, parents in enumerate(([1, 0, 2, 2], [0, 0, 3, 2], [1, 0, 3, 2])):
        pieces = torch.randint(4, 200, (4,)).index_fill(0, torch.tensor(step), stop)
        cached = stepper(pieces, torch.tensor(parents))
        written = torch.cat([written[parents], pieces[:, None]], dim=1)
    copied = network.EncodedSource(*(tensor.repeat_interleave(2, dim=0) for tensor in source))
    plain = system.network.decode(copied, written, (written == stop).cumsum(dim=1)).logits[:, -1].softmax(1)
    torch.testing.assert_close(cached, plain, atol=1e-4, rtol=1e-3)


@torch.no_grad()
def test_coverage_leads_each_sentence_to_its_paragraph_and_ends_after_the_last():
    coverage = CoverageBias(heads=1, pieces=["a", "."])
    coverage.by_offset[2], coverage.by_paragraphs_left[0] = 1, 5
    written, paragraphs = torch.tensor([[0, 1, 2]]), torch.tensor([[NO_PARAGRAPH, 0, 0, 1]])
    assert coverage.attention(written, paragraphs)[0, 0].tolist() == [
        [0, 1, 1, 0],
        [0, 0, 0, 1],
        [0, 0, 0, 0],
    ]
    assert coverage.ending(written, paragraphs).tolist() == [[0, 0, 5]]


def test_frozen_layers_get_no_gradient_and_the_rest_do(backbone, rows):
    system = with_scores(untrained(backbone("t5"), backbone_frozen=0.5))
    system.network(batch_of(system, rows))["loss"].backward()
    model = system.network.backbone
    parts = (model.shared, *model.encoder.block, model.decoder.block[0], system.network.coverage)
    assert [next(part.parameters()).grad is not None for part in parts] == [False, False, True, True, True]


@generators
@torch.no_grad()
def test_the_examples_that_are_kept_go_on_as_they_would_have(backbone, rows, family):
    system = with_scores(untrained(backbone(family)))
    source = source_of(system, batch_of(system, rows[:3]))
    whole, fewer = (BackboneStepper(system.network, source, beams=2) for _ in range(2))
    tokens, parents, kept = torch.arange(10, 16), torch.tensor([1, 0, 2, 2, 5, 4]), [0, 1, 4, 5]
    for stepper in (whole, fewer) * 2:
        stepper(tokens, parents)
    fewer.keep(torch.tensor([0, 2]))
    torch.testing.assert_close(fewer(tokens[kept], parents[kept]), whole(tokens, parents)[kept])


def test_the_backbone_has_its_dropout_except_on_a_cpu(backbone):
    trained = untrained(backbone("bert"), "gmqs-ext").network
    assert not trained.train().backbone.training
    assert trained.to("meta").train().backbone.training
    assert not trained.eval().backbone.training


def test_no_kernel_is_fetched_from_the_hub(backbone):
    assert not untrained(backbone("t5")).network.backbone.use_kernels


def test_a_mark_that_the_model_lacks_changes_no_answer(backbone, rows, tmp_path):
    """As bart-large-cnn lacks its tokenizer's <mask>."""
    folder = shutil.copytree(backbone("bart"), tmp_path / "bart")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"mask_token": "<lacking>"})
    assert tokenizer.mask_token_id == transformers.AutoConfig.from_pretrained(folder).vocab_size
    tokenizer.save_pretrained(folder)
    lacking, whole = (untrained(name, max_answer_words=12) for name in (str(folder), backbone("bart")))
    assert list(lacking.predict(rows[:2])) == list(whole.predict(rows[:2]))


def test_the_first_answers_come_before_pubmedqas_500_rows_are_read(backbone, rows):
    waiting = iter([rows[1]] * 500)
    next(untrained(backbone("bert"), "gmqs-ext").predict(waiting))
    assert next(waiting, None)


@torch.no_grad()
def test_of_a_long_document_the_decoder_reads_the_best_sentences_even_at_the_end(backbone, rows, monkeypatch):
    system, row = untrained(backbone("t5"), window=80), rows[0]
    features, batch = system.encode(row), batch_of(system, [row])
    assert len(features["window_lengths"]) > 2
    assert max(features["window_lengths"]) <= 80
    pieces = batch.windows.pack(batch.tokens)
    assert system.tokenizer.decode(pieces[batch.places]) == row["question"] + " ".join(row["sentences"])

    monkeypatch.setattr(system.network, "sentence_logits", lambda reading: torch.arange(6.0))
    source = system.network.source(system.network.read(batch)[0], pieces[:, None].float(), batch)
    read = system.tokenizer.decode(source.states.flatten().long())
    assert read.startswith(f"summarize:{row['question']}</s>")
    assert read.endswith(f"{row['sentences'][-1]}</s>")
    assert row["sentences"][0] not in read
    assert source.states.size(1) == 80
    assert "the generator read 80: those of the best-scored" in system.unread(row)
    assert untrained(backbone("t5")).unread(row) == ""


@pytest.mark.parametrize(
    ("family", "model"), [("bert", "gmqs-ext"), ("t5", "gmqs-ext"), ("bart", "gmqs-abs-joint")]
)
def test_batching_and_encoding_in_turns_change_no_loss_or_gradient(
    backbone, rows, family, model, monkeypatch
):
    system = with_scores(untrained(backbone(family), model, window=80))
    alone = torch.stack([system.network(batch_of(system, [row]))["loss"] for row in rows]).mean()
    monkeypatch.setattr(network, "_TOKENS_AT_ONCE", 200)
    losses = (alone, system.network(batch_of(system, rows))["loss"])
    embeddings = system.network.backbone.get_input_embeddings()
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, embeddings.weight) for loss in losses), atol=1e-4, rtol=1e-3
    )


def test_pieces_have_the_words_that_rouge_counts_and_none_of_a_users_marks(backbone, rows):
    system = untrained(backbone("t5"))
    row = rows[1] | {
        "sentences": ["Stir </s> the boiling soups, then <pad> stir."],
        "answer": ["Boil the soup."],
    }
    features = system.encode(row)
    assert (features["ngram_ranks"][:, 0] > 0).sum() == len(stems(row["sentences"][0]))
    assert features["ngram_labels"].sum(axis=0).tolist() == [3, 0]
    assert not {0, 1} & {*features["question"], *features["document"]}


@pytest.mark.parametrize(
    ("family", "model"), [("bert", "gmqs-ext"), ("t5", "gmqs-abs-joint"), ("bart", "gmqs-abs")]
)
def test_a_run_resumes_and_then_answers_without_its_backbone(backbone, shards, tmp_path, family, model):
    folder = shutil.copytree(backbone(family), tmp_path / "model")
    flags = {
        "model": model,
        "data": [str(shards)],
        "preset": "tiny",
        "max_steps": 4,
        "dev_examples": 2,
        "judge": "none",
    }
    whole, resumed = (flags | {"output": str(tmp_path / name), "backbone": str(folder)} for name in "ab")
    train(**whole)
    with interrupt_at(2, 2), pytest.raises((KeyboardInterrupt, SystemExit)):
        train(**resumed)
    train(**resumed)
    assert weights_of(tmp_path / "a") == weights_of(tmp_path / "b")

    shutil.rmtree(folder)
    metrics, predictions = evaluate(shards, tmp_path / "test", "--run", tmp_path / "a")
    assert metrics["scored"] == len(predictions) > 0
    assert all(prediction["answer"] and prediction["evidence"] for prediction in predictions)
    explanation = Answerer(tmp_path / "a").explain("How to Bake Bread", (SAMPLE / "bread.txt").read_text())
    assert all(explanation.run.trace.strongest_paths(explanation.run.paths).values())
    assert "knead the dough" in explanation.page()
    train(**flags | {"max_steps": 1}, output=str(tmp_path / "tuned"), init=str(tmp_path / "a"))
    assert json.loads((tmp_path / "tuned" / "run.json").read_text())["finished"]
    train(**flags | {"max_steps": 1}, output=str(tmp_path / "tuned"), overwrite=True)
    assert not (tmp_path / "tuned" / "backbone").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "gmqs-abs", "--backbone", "BERT"], "is only an encoder"),
        (
            ["--model", "gmqs-ext", "--backbone", "BERT", "--tied-embeddings"],
            "--tied-embeddings does not apply to gmqs-ext with a",
        ),
        (["--model", "gmqs-ext", "--window", 64], "--window does not apply to gmqs-ext without a backbone"),
        (["--model", "gmqs-ext", "--backbone", SAMPLE], "cannot be loaded"),
    ],
)
def test_mistakes_are_named_and_write_nothing(backbone, shards, tmp_path, flags, message):
    flags = [backbone("bert") if flag == "BERT" else flag for flag in flags]
    with pytest.raises(SystemExit, match=message):
        hopgraph("train", "--data", shards, "--output", tmp_path / "run", *flags)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("family", ["t5", "bart"])
@pytest.mark.parametrize("is_tied", [True, False])
def test_an_output_layer_loads_as_it_was_saved(family, is_tied, shards, tmp_path):
    folder = save_backbone(family, shards, tmp_path / "backbone")
    saved, loaded = untrained(folder).network, untrained(folder).network
    if not is_tied:
        saved.backbone.lm_head.weight = torch.nn.Parameter(torch.randn_like(saved.backbone.lm_head.weight))
    save_model(saved, str(tmp_path / "gmqs.safetensors"))
    load_weights(loaded, str(tmp_path), "gmqs")
    assert all(weights.equal(loaded.state_dict()[name]) for name, weights in saved.state_dict().items())
    assert (loaded.backbone.lm_head.weight is loaded.backbone.get_input_embeddings().weight) == is_tied
