import pytest

from hopgraph.model.questions import asks_for_fact, is_yes_no, offers_choice


@pytest.mark.parametrize(
    ("question", "kinds"),
    [
        ("Is it on?", {is_yes_no}),
        ("If I stop it, does it save?", {is_yes_no}),
        ("Does the service which sends mail need a key?", {is_yes_no}),
        ("Is it red or blue?", {offers_choice}),
        ("Can you tell me who wrote it?", {asks_for_fact}),
        ("The Three Bogatyrs, is a series by which studio?", {asks_for_fact}),
        ("Which is older, Tern or Siskin?", {offers_choice, asks_for_fact}),
        ("How long does a shift last?", {asks_for_fact}),
        ("How do I rotate the key?", set()),
        ("What happens when the disk is full?", set()),
    ],
)
def test_the_kind_of_answer_is_told_from_the_question(question, kinds):
    assert {kind for kind in (is_yes_no, offers_choice, asks_for_fact) if kind(question)} == kinds
