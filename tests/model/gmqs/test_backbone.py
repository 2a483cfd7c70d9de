"""GMQS on a backbone, compared with the same backbone as transformers runs it."""

import json
import shutil
from dataclasses import replace
from functools import cache
from itertools import chain

import pytest
import torch
import transformers
from safetensors.torch import save_model
from support import SAMPLE, answered, evaluate, hopgraph, interrupt_at, rows_of, weights_of
from support.backbones import save_backbone, untrained

from hopgraph.answer import Answerer
from hopgraph.errors import UserError
from hopgraph.model.data.arrays import stack
from hopgraph.model.gmqs.backbone import network
from hopgraph.model.gmqs.backbone.writer import _is_looping
from hopgraph.model.training.weights import load_weights
from hopgraph.pipeline.annotate.stems import stems
from hopgraph.train import train

generators = pytest.mark.parametrize("family", ["t5", "bart"])


@pytest.fixture(scope="module")
def backbone(shards, tmp_path_factory):
    return cache(lambda family: save_backbone(family, shards, tmp_path_factory.mktemp(family)))


def batch_of(system, rows):
    return system.batcher.training_batch(stack([system.encode(row) for row in rows]))


def passages_of(system, batch):
    return system.network.passages(*system.network.read(batch), batch)


def plain_input(tokenizer, row, prefix="", sentences=None):
    """The tokenizer's own encoding of the question and `sentences`. All but the first have a space before."""
    sentences = sentences or range(len(row["sentences"]))
    text = "".join((" " if index else "") + row["sentences"][index] for index in sentences)
    texts = tokenizer(row["question"], text, return_tensors="pt")
    if prefix:
        pieces = torch.cat(
            [torch.tensor([tokenizer.encode(prefix, add_special_tokens=False)]), texts.input_ids], dim=1
        )
        return {"input_ids": pieces}
    return texts


@generators
@pytest.mark.parametrize(("by_paragraph", "beams"), [(False, 1), (False, 3), (True, 1)])
@torch.no_grad()
def test_the_writer_is_the_backbone_on_each_passage(
    backbone, shards, family, by_paragraph, beams, monkeypatch
):
    monkeypatch.setattr(network, "_DECODED_AT_ONCE", 200)
    lengths = {"min_answer_words": 12, "max_answer_words": 12}
    system = untrained(backbone(family), by_paragraph=by_paragraph, beam_size=beams, **lengths)
    stock, tokenizer = transformers.AutoModelForSeq2SeqLM.from_pretrained(backbone(family)), system.tokenizer
    opening, rows = int(family == "bart"), rows_of(shards)[:3]  # BART's <s> is given, and not predicted
    likelihoods, answers = [], []
    for row in rows:
        targets = row["answer"] if by_paragraph else [" ".join(row["answer"])]
        for passage, target in zip(system.batcher.passages(row), targets, strict=True):
            texts = plain_input(tokenizer, row, "summarize:" if family == "t5" else "", passage)
            labels = tokenizer(target, return_tensors="pt").input_ids[:, : opening + 13]
            logits = stock(**texts, labels=labels).logits[0].log_softmax(dim=1)
            likelihoods.append(logits.gather(1, labels.T)[opening:, 0])
            written = stock.generate(
                **texts,
                decoder_input_ids=torch.tensor([[1, 3]] if opening else [[0]]),
                num_beams=beams,
                max_new_tokens=12,
                suppress_tokens=[0, 1, 3],
            )
            answers.append((passage, written[0, -12:].tolist()))

    batch = batch_of(system, rows)
    ours = system.network.log_likelihoods(passages_of(system, batch), batch)
    torch.testing.assert_close(ours, torch.cat(likelihoods), atol=1e-3, rtol=1e-3)
    system.network.extractor.bias.fill_(9)  # so that it picks every paragraph
    system.settings = replace(system.settings, max_answer_words=99)
    assert list(chain(*answered(system, rows).answers)) == answers


@torch.no_grad()
def test_only_the_paragraphs_that_the_extractor_picks_are_written_from(backbone, shards, monkeypatch):
    system, row = untrained(backbone("t5"), by_paragraph=True), rows_of(shards)[0]
    first, _, third, *_ = system.batcher.passages(row)
    logits = torch.full([len(row["sentences"])], -9.0).index_fill(0, torch.tensor([third[-1], first[0]]), 9)
    monkeypatch.setattr(system.network, "sentence_logits", lambda reading: logits)
    assert [passage for passage, _ in answered(system, [row]).answers[0]] == [first, third]


@pytest.mark.parametrize("by_paragraph", [False, True])
def test_the_writer_reads_neither_the_answer_nor_the_decision(backbone, rows, by_paragraph):
    system = untrained(backbone("t5"), by_paragraph=by_paragraph, decision=True, max_answer_words=8)
    assert (
        system.encode(rows[0] | {"decision": "no"})["windows"].tolist()
        == system.encode(rows[0])["windows"].tolist()
    )
    assert list(system.predict(row | {"answer": []} for row in rows)) == list(system.predict(rows))


def test_a_loop_ends_a_text_and_parallel_sentences_do_not():
    looping, parallel = [1, 2, 3, 4, 5] * 6, [*range(14), 50, *range(14), 60]
    assert _is_looping(torch.tensor([looping, parallel])).tolist() == [True, False]


@torch.no_grad()
def test_an_encoder_gets_the_input_that_its_tokenizer_would_give(backbone, rows):
    system = untrained(backbone("bert"), "gmqs-ext")
    stock = transformers.AutoModel.from_pretrained(backbone("bert"))
    expected = [stock(**plain_input(system.tokenizer, row)).last_hidden_state[0] for row in rows]
    torch.testing.assert_close(system.network.read(batch_of(system, rows))[1], torch.cat(expected))


@pytest.mark.parametrize(("share", "trained"), [(0.5, [0, 0, 1, 1, 1]), (1, [0, 0, 0, 1, 1])])
@pytest.mark.parametrize("name", ["gmqs-abs", "gmqs-abs-joint"])
def test_frozen_layers_get_no_gradient_and_the_rest_do(backbone, rows, name, share, trained):
    system = untrained(backbone("t5"), name, backbone_frozen=share)
    system.network(batch_of(system, rows))["loss"].backward()
    model = system.network.backbone
    parts = (model.shared, *model.encoder.block, model.decoder.block[0], system.network.multi_hop)
    assert [next(part.parameters()).grad is not None for part in parts] == trained


def test_the_backbone_has_its_dropout_except_on_a_cpu(backbone):
    trained = untrained(backbone("bert"), "gmqs-ext").network
    assert not trained.train().backbone.training
    assert trained.to("meta").train().backbone.training
    assert not trained.eval().backbone.training


def test_no_kernel_is_fetched_from_the_hub(backbone):
    assert not untrained(backbone("t5")).network.backbone.use_kernels


def test_a_special_token_that_the_model_lacks_changes_no_answer(backbone, rows, tmp_path):
    """For example, bart-large-cnn has no embedding for its tokenizer's <mask>."""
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
    assert system.tokenizer.decode(pieces[batch.word_indexes]) == row["question"] + " ".join(row["sentences"])

    monkeypatch.setattr(system.network, "sentence_logits", lambda reading: torch.arange(6.0))
    source = system.network.passages(system.network.read(batch)[0], pieces[:, None].float(), batch)
    read = system.tokenizer.decode(source.states[source.mask].flatten().long())
    head, endings = f"summarize:{row['question']}</s>", [row["sentences"][start:] for start in range(1, 6)]
    assert read in [f"{head} {' '.join(ending)}</s>" for ending in endings]
    assert 40 < source.mask.sum() < 80
    assert "the writer read the best sentences that fit in 80" in system.truncation_warning(row)
    assert untrained(backbone("t5")).truncation_warning(row) == ""


@torch.no_grad()
def test_one_sentence_that_is_longer_than_the_window_is_read_as_far_as_it_fits(backbone, rows):
    system = untrained(backbone("t5"), window=80)
    batch = batch_of(system, [rows[1] | {"sentences": ["Stir the soup and " * 40]}, rows[1]])
    assert passages_of(system, batch).mask.sum(dim=1).tolist() == [80, batch.passages.lengths()[1]]


@pytest.mark.parametrize(
    ("family", "model"), [("bert", "gmqs-ext"), ("t5", "gmqs-ext"), ("bart", "gmqs-abs-joint")]
)
def test_batching_and_encoding_in_chunks_change_no_loss_or_gradient(
    backbone, rows, family, model, monkeypatch
):
    system = untrained(backbone(family), model, window=80)
    alone = torch.stack([system.network(batch_of(system, [row]))["loss"] for row in rows]).mean()
    monkeypatch.setattr(network, "_TOKENS_AT_ONCE", 200)
    losses = (alone, system.network(batch_of(system, rows))["loss"])
    embeddings = system.network.backbone.get_input_embeddings()
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, embeddings.weight) for loss in losses), atol=1e-4, rtol=1e-3
    )


def test_tokens_have_the_words_that_rouge_counts_and_no_special_token_from_the_text(backbone, rows):
    system = untrained(backbone("t5"), forecast=True)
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
    }
    whole, resumed = (flags | {"output": str(tmp_path / name), "backbone": str(folder)} for name in "ab")
    train(**whole)
    with interrupt_at(2, 2), pytest.raises((KeyboardInterrupt, SystemExit)):
        train(**resumed)
    train(**resumed)
    assert weights_of(tmp_path / "a") == weights_of(tmp_path / "b")

    shutil.rmtree(folder)
    check_flags = [] if model == "gmqs-ext" else ["--checked-search", "--judge", "none"]
    metrics, predictions = evaluate(shards, tmp_path / "test", "--run", tmp_path / "a", *check_flags)
    assert metrics["scored"] == len(predictions) > 0
    for prediction, row in zip(predictions, rows_of(shards, "test"), strict=True):
        evidence = [fact["text"] for fact in prediction["evidence"]]
        assert evidence
        assert set(evidence) <= set(row["sentences"])
        if model == "gmqs-ext":
            assert prediction["answer"].splitlines() == evidence
        else:  # this backbone has not learned to write, so the check must quote the source in its place
            assert set(prediction["answer"].splitlines()) == set(evidence)
            assert all(prediction["quoted"])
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
        (["--model", "gmqs-ext", "--backbone", SAMPLE], "cannot be loaded"),
    ],
)
def test_mistakes_are_named_and_write_nothing(backbone, shards, tmp_path, flags, message):
    flags = [backbone("bert") if flag == "BERT" else flag for flag in flags]
    with pytest.raises(SystemExit, match=message):
        hopgraph("train", "--data", shards, "--output", tmp_path / "run", *flags)
    assert not (tmp_path / "run").exists()


def test_a_backbones_setting_is_refused_without_a_backbone(shards, tmp_path):
    with pytest.raises(UserError, match=r"window\W* does not apply to gmqs-ext without a backbone"):
        train(model="gmqs-ext", data=shards, output=tmp_path / "run", window=64)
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
