"""The search, with its real pretrained models."""

import pytest
import torch
import transformers
from support.documents import HANDBOOK

from hopgraph.model.pretrained import load_config, load_model, load_tokenizer
from hopgraph.search import rankers
from hopgraph.search.index.lookup import Index
from hopgraph.search.index.passages import file_document
from hopgraph.search.query import follow_up
from hopgraph.search.quoting import bridges

QUESTION = "Which team maintains the service that turns invoices into PDF files?"
BRIDGE = "Invoices are turned into PDF files by Quillpress."


@pytest.fixture
def system(handbook):
    return handbook._search


def search(system, without="", **options):
    files = {str(path.relative_to(HANDBOOK)): path.read_text() for path in sorted(HANDBOOK.rglob("*.*"))}
    documents = [file_document(name, text.replace(without, "").encode()) for name, text in files.items()]
    return system.over(Index.of(documents, system.embedder), **options).search(QUESTION).taken


def test_without_the_bridge_sentence_the_second_hop_goes(system):
    second = search(system)[1]
    assert second.passage.source == "services/quillpress.md"
    assert [cited.sentence.text for cited in bridges(second)] == [BRIDGE]
    assert not [
        route for route in search(system, BRIDGE) if route.link and route.passage.title == "Quillpress"
    ]


def test_without_edges_every_passage_comes_from_the_question(system):
    assert [route.link for route in search(system, edges=())] == [None] * 5


def test_copies_of_a_passage_are_taken_once(handbook):
    passages = handbook.retrieve("What boils?", ["The kettle boils.", "The kettle boils.", "Rain fell."])
    assert [passage["text"] for passage in passages] == ["The kettle boils.", "Rain fell."]


def test_what_was_found_gives_way_to_the_bridge():
    asked = follow_up("When did the director of Heat die?", {"director", "heat"}, "Michael Mann")
    assert asked == "When did the Michael Mann of die?"


def test_both_models_give_what_transformers_does(system):
    def stock(kind, name, *texts):
        tokens = load_tokenizer(name)(*texts, padding=True, return_tensors="pt")
        with torch.no_grad():
            return load_model(kind, load_config(name), name).eval()(**tokens), tokens["attention_mask"]

    texts = [BRIDGE, "Rain fell.", "The café opens at 8:30, and its Wi-Fi is called max_age."]
    ranked, _ = stock(
        transformers.AutoModelForSequenceClassification, rankers.CROSS_ENCODER, [QUESTION] * 3, texts
    )
    scores = system.cross_encoder.score([(QUESTION, text) for text in texts])
    # The rounding error of 8-bit weights.
    assert scores == pytest.approx(ranked.logits[:, 0].numpy(), abs=0.4)
    embedded, mask = stock(transformers.AutoModel, rankers.EMBEDDER, texts)
    vectors = torch.nn.functional.normalize((embedded.last_hidden_state * mask[..., None]).sum(1))
    assert (system.embedder.embed(texts) * vectors.numpy()).sum(1).min() > 0.99


def test_the_last_words_of_a_long_passage_count(system):
    noise = "x9-q/7z.k " * 80  # 720 tokens
    texts = [noise + "Rain fell.", noise + "The kettle is made of copper."]
    question = "What is the kettle made of?"
    worse, better = system.cross_encoder.score([(question, text) for text in texts])
    assert better > worse + 5
    asked, *vectors = system.embedder.embed([question, *texts])
    assert vectors[1] @ asked > vectors[0] @ asked + 0.02


def test_a_table_of_contents_is_no_further_hop(system):
    topics = ("Kettles", "Pans", "Ovens", "Knives", "Sinks", "Taps")
    files = {f"{topic}.md": f"# {topic}\n\n{topic} are cleaned with vinegar." for topic in topics}
    files["index.md"] = "# Kitchen\n\n" + "".join(f"- [{topic}]({topic}.md)\n" for topic in topics)
    index = Index.of([file_document(name, text.encode()) for name, text in files.items()], system.embedder)
    taken = system.over(index).search("How are kettles in the kitchen cleaned?").taken
    assert taken[0].passage.source == "Kettles.md"
    assert "index.md" not in [route.passage.source for route in taken]
