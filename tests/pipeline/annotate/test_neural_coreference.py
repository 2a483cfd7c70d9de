"""`neural` coreference with trained weights. The published ones are a separate download."""

import json
import pickle
from itertools import permutations

import pytest
import spacy
from coreferee.manager import FEATURE_TABLE_FILENAME, THINC_MODEL_FILENAME, CorefereeBroker
from coreferee.rules import RulesAnalyzerFactory
from coreferee.tendencies import (
    ENSEMBLE_SIZE,
    DocumentPairInfo,
    TendenciesAnalyzer,
    create_thinc_model,
    generate_feature_table,
)
from support import python, rows_of
from support.raw import IN_PROCESS
from thinc.api import Adam, SequenceCategoricalCrossentropy, fix_random_seed

from hopgraph.pipeline.annotate.coreference import SPACY_MODEL


def train_to_prefer_objects(folder):
    """The rules prefer the subject, so only these weights can link "It" to the object."""
    CorefereeBroker.set_extensions()
    fix_random_seed(0)
    nlp = spacy.load(SPACY_MODEL)
    rules = RulesAnalyzerFactory.get_rules_analyzer(nlp)
    pairs = permutations(["bus", "wall", "boat", "rock"], 2)
    docs = list(nlp.pipe(f"A {one} hit a {other}. It burned." for one, other in pairs))
    for doc in docs:
        rules.initialize(doc)
        for mention in doc[6]._.coref_chains.temp_potential_referreds:
            if mention.root_index == 4:
                mention.true_in_training = True
    table = generate_feature_table(docs, nlp)
    tendencies = TendenciesAnalyzer(rules, nlp, table)
    examples = [DocumentPairInfo.from_doc(doc, tendencies, ENSEMBLE_SIZE, is_train=True) for doc in docs]
    labels = [label for example in examples for label in example.training_outputs]
    network, adam = create_thinc_model().initialize(X=examples, Y=labels), Adam(0.001)
    for _ in range(10):
        guesses, backpropagate = network.begin_update(examples)
        backpropagate(SequenceCategoricalCrossentropy().get_grad(guesses, labels))
        network.finish_update(adam)

    # Save the weights in the layout that `python -m coreferee install en` makes.
    weights = folder / "coreferee_model_en" / "md_3_8_0"
    weights.mkdir(parents=True)
    for package in (weights, weights.parent):
        (package / "__init__.py").touch()
    (weights / FEATURE_TABLE_FILENAME).write_bytes(pickle.dumps(table))
    network.to_disk(weights / THINC_MODEL_FILENAME)


@pytest.mark.system
def test_preprocess_links_a_pronoun_as_the_weights_were_taught(tmp_path, monkeypatch):
    train_to_prefer_objects(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")
    record = {
        "question": "Why?",
        "document": "A car hit a tree. It burned.",
        "answer": "Fire.",
        "split": "train",
    }
    (tmp_path / "records.jsonl").write_text(json.dumps(record))
    flags = ["--dataset", "custom", "--input", tmp_path / "records.jsonl", "--output", tmp_path / "shards"]
    result = python(
        "-c",
        "from hopgraph.cli import main; main()",
        "preprocess",
        *flags,
        "--coreference",
        "neural",
        "--workers=1",
        IN_PROCESS,
    )
    assert result.returncode == 0, result.stderr
    (row,) = rows_of(tmp_path / "shards")
    (cluster,) = row["clusters"]
    assert [
        row["sentences"][mention["node"] - 1][mention["start"] : mention["end"]] for mention in cluster
    ] == ["tree", "It"]
