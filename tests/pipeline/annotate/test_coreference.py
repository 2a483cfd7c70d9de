import importlib.util

import pytest
import spacy
from coreferee.manager import CorefereeBroker
from coreferee.rules import RulesAnalyzerFactory
from support import SAMPLE, needs_real_data
from support.raw import outcomes, real_documents

from hopgraph.errors import UserError
from hopgraph.pipeline.annotate.coreference import across_nodes, load_resolver
from hopgraph.pipeline.annotate.coreference.parsed import SPACY_MODEL, RuleAnnotator, locate_chains, parse
from hopgraph.pipeline.annotate.tokens import split_example

STORY = ["Why did the kettle break?", "Mary dropped the kettle.", "She was tired.", "Rain fell."]


@pytest.fixture(scope="module")
def rules():
    return load_resolver("rules")


@pytest.fixture(scope="module")
def stock_spacy():
    CorefereeBroker.set_extensions()
    return spacy.load(SPACY_MODEL)


def mentions(resolve, nodes, **options):
    ((clusters, _),) = resolve([nodes], **options)
    return [[(m.node, nodes[m.node][m.start : m.end]) for m in cluster] for cluster in clusters]


def test_rules_link_the_question_a_noun_and_a_pronoun(rules):
    assert mentions(rules, STORY) == [[(0, "kettle"), (1, "kettle")], [(1, "Mary"), (2, "She")]]


def test_rules_prefer_the_subject_of_the_nearest_sentence(rules):
    nodes = ["Why?", "A truck stopped.", "A car hit a tree.", "It burned."]
    assert mentions(rules, nodes) == [[(2, "car"), (3, "It")]]


TRIAL = [
    "Does Diclofenac Relieve Osteoarthritis?",
    "Patients with osteoarthritis (OA) took diclofenac or placebo.",
    "Long-term effects were rare, and 5 mg was enough (p = 0.1).",
    "Short-term effects were mild at 9 mg (p = 0.2).",
    "Sleep improved in the placebo group.",
    "Mean OA scores fell in the diclofenac group.",
]


def test_repeated_terms_are_clustered_but_shared_last_words_and_units_are_not(rules):
    assert mentions(rules, TRIAL) == [
        [(0, "Diclofenac"), (1, "diclofenac"), (5, "diclofenac")],
        [(0, "Osteoarthritis"), (1, "osteoarthritis"), (1, "OA"), (5, "OA")],
        [(1, "placebo"), (4, "placebo")],
    ]


def test_a_pronoun_joins_every_mention_of_its_term(rules):
    nodes = [
        "Why?",
        "Kettles are old.",
        "Rain fell.",
        "Snow came.",
        "Wind blew.",
        "A kettle broke.",
        "It leaked.",
    ]
    assert mentions(rules, nodes) == [[(1, "Kettles"), (5, "kettle"), (6, "It")]]


def test_the_parser_keeps_our_sentences(stock_spacy):
    nodes = ["How to Cook", "Eggs and", "milk. Stir. Wait.", "Done"]
    assert [sentence.text for sentence in next(parse(stock_spacy, [nodes])).sents] == nodes


def assert_rules_are_stock(rules, nlp, documents):
    examples = [[found.question, *found.sentences] for found in documents]
    annotator = RuleAnnotator(RulesAnalyzerFactory.get_rules_analyzer(nlp))
    expected = [
        across_nodes(locate_chains(annotator.annotate(doc)._.coref_chains, doc, nodes))
        for nodes, doc in zip(examples, parse(nlp, examples), strict=True)
    ]
    assert sum(map(len, expected)) > len(examples)
    assert [resolved.clusters for resolved in rules(examples, with_terms=False)] == expected

    examples.append(["There is gonna be no doubt?", "", "Let's meet in New York", "City folk ain't here."])
    attributes = ["TAG", "DEP", "HEAD", "POS", "MORPH", "LEMMA", "ENT_IOB", "ENT_TYPE"]
    for nodes in (examples, [list(filter(None, examples[-1]))]):
        for ours, stock in zip(rules.parse(nodes), parse(nlp, nodes), strict=True):
            assert ours.to_array(attributes).tolist() == stock.to_array(attributes).tolist()


def test_the_quick_rules_give_what_stock_spacy_and_coreferee_give(rules, stock_spacy):
    assert_rules_are_stock(rules, stock_spacy, map(split_example, outcomes("wikihow", SAMPLE)))


@needs_real_data
def test_the_quick_rules_give_the_same_on_real_text(rules, stock_spacy):
    assert_rules_are_stock(rules, stock_spacy, real_documents())


@pytest.mark.skipif(
    importlib.util.find_spec("coreferee_model_en") is not None, reason="the weights are installed"
)
def test_neural_without_its_weights_names_the_command():
    with pytest.raises(UserError, match="python -m coreferee install en"):
        load_resolver("neural")


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        (["How to Boil Eggs", "Take an egg.", "Rain fell."], [[(0, "Eggs"), (1, "egg")]]),
        (["Why?", "Rinse the beans.", "Soak them."], [[(1, "beans"), (2, "them")]]),
        (["Why?", "Rinse the beans.", "Wait.", "Soak them."], []),
        (["Why?", "Rinse the beans.", "Soak it."], []),
        (["Why?", "Ask Mary Jones.", "She knows."], [[(1, "Jones"), (2, "She")]]),
        (
            ["Is programmed cell death rare?", "Programmed cell death (PCD) occurs.", "We saw PCD."],
            [[(0, "programmed cell death"), (1, "Programmed cell death"), (1, "PCD"), (2, "PCD")]],
        ),
    ],
)
def test_lexical(nodes, expected):
    assert mentions(load_resolver("lexical"), nodes) == expected
