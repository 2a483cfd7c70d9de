"""The fast annotators against the libraries that define them."""

from collections import Counter

import numpy as np
import pytest
from gensim.models import LdaModel
from rouge_score.rouge_scorer import RougeScorer
from support import SAMPLE, needs_real_data
from support.raw import document, outcomes, real_documents

from hopgraph.pipeline.annotate import vocabulary
from hopgraph.pipeline.annotate.coreference import load_resolver
from hopgraph.pipeline.annotate.fitted import Fitted
from hopgraph.pipeline.annotate.oracle import find_oracles
from hopgraph.pipeline.annotate.rows import annotate
from hopgraph.pipeline.annotate.similarity import find_neighbours
from hopgraph.pipeline.annotate.tokens import split_example
from hopgraph.pipeline.annotate.topics import assign_topics, fit_lda
from hopgraph.pipeline.annotate.vocabulary import WordCounts
from hopgraph.pipeline.shards import NO_TOPIC, SPECIAL_WORDS, oracle_within


def count(documents):
    counts = WordCounts()
    for found in documents:
        counts.add(found)
    return counts


@pytest.fixture(scope="module")
def fitted():
    documents = [split_example(example) for example in outcomes("wikihow", SAMPLE)]
    return Fitted.fit(count(documents), documents, topics=4)


def row_of(fitted, *arguments, **keywords):
    return annotate([document(*arguments, **keywords)], fitted, load_resolver("lexical"))[0]


def test_the_vocabulary_ranks_by_examples_and_remembers_letter_case():
    documents = [
        document("Why Go", "Go to Paris, go go go", answer="to"),
        document("to", "See Paris", answer="to"),
    ]
    found = count(documents).vocabulary()
    ordinary = slice(len(SPECIAL_WORDS), None)
    assert dict(zip(found.spellings[ordinary], found.example_counts[ordinary], strict=True)) == {
        **{"Paris": 2, "to": 2, "go": 1, "why": 1, "see": 1, ",": 1}
    }
    assert found.example_counts == sorted(found.example_counts, reverse=True)


def test_counting_is_bounded_and_keeps_the_common_words(monkeypatch):
    monkeypatch.setattr(vocabulary, "MAX_COUNTED", 20)
    total = WordCounts()
    for number in range(100):
        total.merge(count([document("common", f"rare{number}")]))
    assert len(total.words) <= 20
    assert total.words["common"] == 100


def test_fitted_files_read_back_whole(fitted):
    again = Fitted.from_files(fitted.to_files())
    assert again.vocabulary == fitted.vocabulary
    assert np.array_equal(again.idf, fitted.idf)
    assert np.array_equal(again.lda, fitted.lda)


def test_idf(fitted):
    ids, counts = fitted.word_ids, fitted.vocabulary.example_counts
    assert fitted.idf[ids["water"]] == pytest.approx(np.log2(29 / counts[ids["water"]]))
    assert fitted.idf[ids["the"]] == fitted.idf[ids["."]] == 0


def test_unknown_words_can_be_copied_and_compared_but_give_no_topic(fitted):
    row = row_of(fitted, "Zorb", "Boil the water. The zorb. The blick. It is.", answer="Blick zorb glim")
    size = len(fitted.idf)
    assert row["answer_ids"] == [size + 1, size, size + 2]
    assert row["word_ids"][0][0] == row["word_ids"][2][1] == size
    assert row["relevance"] == [0, 1, 0, 0]
    assert [topic == NO_TOPIC for topic in row["topics"]] == [True, False, True, True, True]


def test_the_first_neighbour_under_any_cap_is_the_most_similar():
    random = np.random.default_rng(0)
    counts, idf = random.poisson(0.3, (61, 40)).astype(float), random.uniform(1, 5, 40)
    vectors = counts[1:] * idf / np.linalg.norm(counts[1:] * idf, axis=1, keepdims=True)
    cosines = vectors @ vectors.T - np.eye(60)
    found = find_neighbours(counts, idf)
    for sentence, (neighbours, similarities) in enumerate(
        zip(found.neighbours, found.similarities, strict=True)
    ):
        assert similarities == pytest.approx(cosines[sentence, neighbours], abs=1e-5)
        for cap in (4, 16, 60):
            best = next((cosines[sentence, n] for n in neighbours if n < cap), 0)
            assert best == pytest.approx(cosines[sentence, :cap].max(), abs=1e-5)


def test_topics_match_gensims_inference():
    random = np.random.default_rng(0)
    texts = [random.integers(10, size=12) + 10 * random.integers(3) for _ in range(300)]
    bags = [sorted(Counter(text.tolist()).items()) for text in texts]
    weights = fit_lda(bags, words=30, topics=3)
    lda = LdaModel(num_topics=3, id2word=dict(enumerate(range(30))), random_state=0)
    lda.expElogbeta = weights
    topics = assign_topics(np.array([np.bincount(text, minlength=30) for text in texts]), weights)
    assert topics == lda.inference(bags)[0].argmax(axis=1).tolist()
    assert len(set(topics)) > 1


def plain_oracle(sentences, answer):
    scorer, chosen, best = RougeScorer(["rouge1", "rouge2"], use_stemmer=True), [], 0

    def score(candidate):
        text = " ".join(sentences[index] for index in sorted([*chosen, candidate]))
        return round(sum(s.fmeasure for s in scorer.score(" ".join(answer), text).values()), 9)

    while len(chosen) < min(5, len(sentences)):
        pick = max((index for index in range(len(sentences)) if index not in chosen), key=score)
        if score(pick) <= best:
            break
        best = score(pick)
        chosen.append(pick)
    return chosen


def assert_oracles_are_plain(documents, caps):
    for found in documents:
        row = {"oracles": find_oracles(found.sentences, found.answer)}
        for cap in caps:
            assert oracle_within(row, cap) == plain_oracle(found.sentences[:cap], found.answer)


def test_the_oracle_matches_a_plain_greedy_search_at_every_truncation():
    assert_oracles_are_plain(map(split_example, outcomes("wikihow", SAMPLE)), caps=range(1, 7))


@needs_real_data
def test_the_oracle_matches_a_plain_greedy_search_on_real_text():
    assert_oracles_are_plain(real_documents(), caps=(3, 16))


def test_the_oracle_counts_bigrams_that_span_sentences():
    """With so few distinct words, the bigram across any two sentences is nearly always in the answer."""
    random = np.random.default_rng(0)

    def text(sentences):
        return "\n".join(
            " ".join(random.choice(list("abcde語"), random.integers(1, 4))) for _ in range(sentences)
        )

    assert_oracles_are_plain([document("Why?", text(9), answer=text(6)) for _ in range(60)], caps=(5, 9))


def test_no_overlap_gives_no_labels():
    assert find_oracles(["Nothing shared.", "日本語"], ["Quite different."]) == []


def test_a_training_document_has_as_few_topical_edges_as_a_new_one():
    draw = np.random.default_rng(0).choice
    words = ["".join(draw(list("bcdfgklmnp"), 6)) for _ in range(400)]
    documents = [
        document("Why?", " ".join(" ".join(draw(words, 8)).capitalize() + "." for _ in range(10)))
        for _ in range(60)
    ]
    fitted = Fitted.fit(count(documents[:20]), documents[:20], 10)

    def same_topic_share(part):
        topics = np.array([row["topics"][1:] for row in annotate(part, fitted, load_resolver("lexical"))])
        return (topics[:, :, None] == topics[:, None]).mean()

    assert same_topic_share(documents[:20]) == pytest.approx(same_topic_share(documents[20:]), rel=0.2)
