"""The packed, batched network against the paper's equations written out for one example."""

import numpy as np
import pytest
import torch
from support import batch_of, untrained

from hopgraph.model.data.ragged import Ragged
from hopgraph.model.gmqs import additive
from hopgraph.model.gmqs.pointer import distribution
from hopgraph.pipeline.shards import START

PAPER_LIKE = {
    "cues": False,
    "top_k": 3,
    "guide": False,
    "degree_scaling": True,
    "residual_hops": False,
    "edge_strengths": False,
    "tied_embeddings": False,
    "sentence_layers": 2,
    "decoder_layers": 2,
}
both_forms = pytest.mark.parametrize("form", [{}, PAPER_LIKE], ids=["ours", "paper"])


def probabilities(network, batch):
    context = network.generator.prepare_context(*network.read(batch)[:2], batch)
    choice = network.generator(batch.answer_words, batch.answers, context)
    return distribution(choice, context.source.words[batch.answers.rows()])


def mhatt(unit, x, source, causal=False):
    """Eq. 3 and 4."""
    heads = []
    for q, k, v in zip(
        *(t.chunk(unit.heads, 1) for t in (unit.query(x), unit.key(source), unit.value(source))), strict=True
    ):
        scores = q @ k.T / q.size(1) ** 0.5
        if causal:
            scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -torch.inf)
        heads.append(scores.softmax(1) @ v)
    return unit.norm(unit.feed_forward(torch.cat(heads, 1)) + x)


def literal_gmqs(network, batch):
    """The paper's equations for a batch of one example. Returns ỹ of eq. 18 and P_t of eq. 34."""

    def embed(words):
        return network.embedding(words, torch.arange(len(words)))

    def additive_score(attention, keys, s):
        return (attention.key(keys) + attention.query(s)).tanh() @ attention.omega

    encoder, pointer = network.encoder, network.generator.pointer
    q, *sentences = batch.words.split(batch.nodes.lengths().tolist())
    H = [embed(words) for words in (q, *sentences)]
    for unit in encoder.within_sentence:
        H = [mhatt(unit, h, h) for h in H]  # eq. 5, 6
    Hq = torch.stack([mhatt(encoder.question_reads_sentence, H[0], h) for h in H[1:]]).mean(0)  # eq. 7
    Hs = [mhatt(encoder.sentence_reads_question, h, H[0]) for h in H[1:]]  # eq. 8
    o = torch.stack([h.mean(0) for h in (Hq, *Hs)])  # eq. 9
    for hop in network.multi_hop.hops:
        o = hop(o, batch.edges)  # eq. 17
    Hd, S = torch.cat(Hs), embed(torch.cat([torch.tensor([START]), batch.answer_words[:-1]]))
    for layer in network.generator.layers:
        Xa = mhatt(layer.reads_answer, S, S, causal=True)  # eq. 19
        S = layer.feed_forward(mhatt(layer.reads_source, Xa, torch.cat([Hq, Hd])))  # eq. 20, 21

    size, steps = pointer.vocabulary.out_features + len(batch.words), []
    for s in S:
        alpha_q = additive_score(pointer.question, Hq, s).softmax(0)  # eq. 22, 23
        alpha_d = additive_score(pointer.document, Hd, s).softmax(0)  # eq. 24, 25
        beta = (
            additive_score(pointer.gate, o[1:], s).sigmoid().repeat_interleave(batch.sentences.lengths())
        )  # eq. 26
        alpha_d = alpha_d * beta / (alpha_d * beta).sum()  # eq. 27
        joined = torch.cat([s, Hq.T @ alpha_q, Hd.T @ alpha_d])  # eq. 28
        Pv = torch.cat([pointer.vocabulary(pointer.merge(joined)).softmax(0), torch.zeros(len(batch.words))])
        Pq = torch.zeros(size).index_add(0, q, alpha_q)  # eq. 31
        Pd = torch.zeros(size).index_add(0, torch.cat(sentences), alpha_d)
        steps.append(pointer.switch(joined).softmax(0) @ torch.stack([Pv, Pq, Pd]))  # eq. 32 to 34
    return network.extractor(o[1:]).sigmoid().flatten(), torch.stack(steps)


def test_the_network_and_its_loss_are_the_papers_equations(shards, rows):
    system = untrained(shards, **PAPER_LIKE)
    network, expected = system.network, []
    for row in rows:
        batch = batch_of(system, [row])
        y, P = literal_gmqs(network, batch)
        torch.testing.assert_close(probabilities(network, batch), P)
        extract = -(batch.labels * y.log() + (1 - batch.labels) * (1 - y).log()).mean()  # eq. 35
        generate = -P[torch.arange(len(P)), batch.answer_words].log().mean()  # eq. 36
        expected.append(generate + 0.5 * extract)  # eq. 37

    losses = network(batch_of(system, rows))["loss"], torch.stack(expected).mean()
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, list(network.parameters())) for loss in losses))


@both_forms
def test_the_distribution_sums_to_one_and_reaches_unknown_words(shards, rows, form):
    system = untrained(shards, **form)
    batch = batch_of(system, rows)
    P = probabilities(system.network, batch)
    torch.testing.assert_close(P.sum(dim=1), torch.ones(len(P)))
    assert (batch.answer_words >= system.batcher.vocabulary_size).any()
    assert (P[torch.arange(len(P)), batch.answer_words] > 0).all()


@both_forms
def test_changing_the_gate_changes_the_distribution(shards, rows, form):
    system = untrained(shards, **form)
    batch = batch_of(system, rows)
    before = probabilities(system.network, batch)
    system.network.generator.pointer.gate.omega.data *= -30
    assert (probabilities(system.network, batch) - before).abs().max() > 1e-3


@both_forms
@pytest.mark.parametrize("model", ["gmqs-ext", "gmqs-abs", "gmqs-abs-joint"])
def test_padding_and_batch_neighbours_change_nothing(shards, rows, model, form):
    system = untrained(shards, model, **form)
    alone = torch.stack([system.network(batch_of(system, [row]))["loss"] for row in rows])
    torch.testing.assert_close(system.network(batch_of(system, rows))["loss"], alone.mean())
    for row, together in zip(rows, list(system.predict(rows)), strict=True):
        (apart,) = system.predict([row])
        assert together["answer"] == apart["answer"]
        assert [e["score"] for e in together["evidence"]] == pytest.approx(
            [e["score"] for e in apart["evidence"]], abs=2e-4
        )


@pytest.mark.parametrize(
    ("model", "parts"),
    [
        ("gmqs-ext", {"extract", "forecast"}),
        ("gmqs-abs", {"generate"}),
        ("gmqs-ext-joint", {"extract", "forecast", "generate"}),
    ],
)
def test_every_parameter_of_a_variant_is_trained(shards, rows, model, parts):
    system = untrained(shards, model, forecast=True)
    losses = system.network(batch_of(system, rows))
    losses["loss"].backward()
    assert set(losses) == {"loss", *parts}
    assert [name for name, p in system.network.named_parameters() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize("form", [1, 200, 1 << 20, "fused"])
def test_additive_scores_by_blocks_or_fused_are_the_plain_ones(monkeypatch, form):
    monkeypatch.setattr(additive, "_CPU_BLOCK", form)
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: form == "fused")
    inputs = [
        torch.randn(shape, dtype=torch.double, requires_grad=True) for shape in ((3, 5, 4), (3, 6, 4), (4,))
    ]
    queries, keys, omega = inputs
    steps, sources = (Ragged.from_lengths(np.array(lengths)) for lengths in ([5, 1, 3], [2, 6, 3]))
    used = steps.mask[:, :, None] & sources.mask[:, None]
    ours = additive.additive_scores(*inputs, steps, sources)[used]
    plain = ((queries[:, :, None] + keys[:, None]).tanh() @ omega)[used]
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(scores.square().sum(), inputs) for scores in (ours, plain))
    )


def test_bf16_gives_nearly_the_loss_and_gradients_of_fp32(shards, rows):
    system, results = untrained(shards), []
    for in_bf16 in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bf16):
            loss = system.network(batch_of(system, rows))["loss"]
        gradients = torch.autograd.grad(loss, list(system.network.generator.pointer.parameters()))
        results.append((loss.item(), gradients))
    (exact_loss, exact), (rough_loss, rough) = results
    assert rough_loss == pytest.approx(exact_loss, rel=0.01)
    assert max((a - b).norm() / a.norm() for a, b in zip(exact, rough, strict=True)) < 0.2
