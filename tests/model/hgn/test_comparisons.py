import pytest

from hopgraph.model.hgn.comparing import values
from hopgraph.model.hgn.comparing.rules import compare
from hopgraph.model.hgn.comparing.values import Passage
from hopgraph.model.hgn.search.readers import Reply

PASSAGES = [
    Passage(
        "Amber Road (1971 film)",
        ["It is a 1971 French-language Swiss film.", "Starring Ivo Tarn, it was directed by Ada Wren."],
    ),
    Passage("Cobalt", ["Cobalt is a Swiss drama directed by Émile Roux.", "It was released on 3 May 1968."]),
    Passage("Ivo Tarn", ["Ivo Tarn (born 1890) is an English actor."]),
    Passage("Ada Wren", ["Ada May Wren (March 29, 1931 – 2 June 2001) was a Welsh director."]),
    Passage(
        "Emile Roux (director)", ["Émile Roux( 18 March 19317 May 1990) was a British-born French director."]
    ),
    Passage("Tern", ["Tern is a genus of the family Laridae.", "In 1990 it had about 1,200 known species."]),
    Passage(
        "Siskin", ["Siskin is a genus in the family Fringillidae with twelve species, described in 1990."]
    ),
]


@pytest.mark.parametrize(
    ("question", "answer", "facts"),
    [
        ("Which film came out first, Amber Road or Cobalt?", "Cobalt", [(0, 0), (1, 1)]),
        (
            "Which was released more recently: Cobalt or Amber Road (1971 Film)?",
            "Amber Road (1971 Film)",
            [(1, 1), (0, 0)],
        ),
        ("Who is younger, Ada Wren or Émile Roux?", "Ada Wren", [(3, 0), (4, 0)]),
        ("Was Ada Wren or Ivo Tarn born first?", "Ivo Tarn", [(3, 0), (2, 0)]),
        ("Who lived longer, Émile Roux or Ada Wren?", "Ada Wren", [(4, 0), (3, 0)]),
        (
            "Which film has the director who died first, Amber Road or Cobalt?",
            "Cobalt",
            [(0, 1), (3, 0), (1, 0), (4, 0)],
        ),
        ("Which genus has more species, Siskin or Tern?", "Tern", [(6, 0), (5, 1)]),
        ("Which genus has fewer species, Siskin or Tern?", "Siskin", [(6, 0), (5, 1)]),
        ("Are Amber Road and Cobalt from the same country?", "yes", [(0, 0), (1, 0)]),
        ("Do Ivo Tarn and Ada Wren have the same nationality?", "yes", [(2, 0), (3, 0)]),
        (
            "Are the directors of Amber Road and Cobalt from the same country?",
            "no",
            [(0, 1), (3, 0), (1, 0), (4, 0)],
        ),
        ("Were Amber Road and Cobalt released in the same year?", "no", [(0, 0), (1, 1)]),
        ("Were Ada Wren and Émile Roux born in the same year?", "yes", [(3, 0), (4, 0)]),
        ("Did Ada Wren and Émile Roux die in the same year?", "no", [(3, 0), (4, 0)]),
        ("Are Tern and Siskin in the same family?", "no", [(5, 0), (6, 0)]),
    ],
)
def test_a_comparison_gives_its_answer_and_just_the_sentences_that_it_used(question, answer, facts):
    assert compare(question, PASSAGES)[:2] == (answer, facts)


def test_the_reason_shows_both_values():
    assert compare("Which film has the director born later, Cobalt or Amber Road?", PASSAGES).reason == (
        "Cobalt, whose director is Emile Roux (director): 18 March 1931. Amber Road, whose director is "
        "Ada Wren: March 29, 1931. Amber Road has the later date."
    )


@pytest.mark.parametrize(
    "question",
    [
        "Who died first, Ivo Tarn or Ada Wren?",  # one date is not given
        "Which was the first to win a prize, Amber Road or Cobalt?",
        "Which was founded first, Siskin or Osprey?",
        "Which film has the producer born first, Amber Road or Cobalt?",
        "Who was the older brother of Ada Wren and Ivo Tarn?",
        "Where did Ada Wren and Ivo Tarn meet first?",
        "Are Tern and Siskin from the same country?",
        "Are Tern and Siskin both birds?",
        "Who is older, Ivo Tarn, Ada Wren or Émile Roux?",
        "Who is older, Ada Wren or Émile Roux or Ivo Tarn?",
        "Which was not released first, Amber Road or Cobalt?",
        "Were Ada Wren and Émile Roux born in the same country?",
        "Did Ada Wren and Émile Roux retire in the same year?",
        "",
    ],
)
def test_what_no_rule_can_settle_is_left_to_the_reader(question):
    assert compare(question, PASSAGES) is None


def test_a_year_alone_is_not_before_a_day_in_that_year():
    passages = [Passage("Ann", ["Ann (born 1931) sings."]), PASSAGES[3]]
    assert compare("Who is older, Ann or Ada Wren?", passages) is None


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("He was born on 2020-03-09.", (2020, 3, 9)),
        ("He (c. 236 BC – 183 BC) led 1500 men.", (-236,)),
        ("He was born with $1500, on the 1st of May, 1901.", (1901, 5, 1)),
    ],
)
def test_dates(text, key):
    assert values.birth(Passage("He", [text])).key == key


@pytest.mark.parametrize(
    "text", ["He (born 3 May 1950, a star since 1970) sings.", "He (reigned 1509–1547) sang."]
)
def test_other_dates_in_brackets_are_no_death(text):
    assert values.death(Passage("He", [text])) is None


def test_a_judge_is_asked_of_each_side_alone_and_may_not_know():
    asked = []

    def judge(prompts, answerable=3):
        asked.extend(prompts)
        return [Reply("yes" if "actor" in own.context else "no", None, 0, answerable) for own in prompts]

    assert compare("Are Ivo Tarn and Ada Wren both actors?", PASSAGES, judge)[:2] == ("no", [(2, 0), (3, 0)])
    assert [own.question for own in asked] == ["Is Ivo Tarn actors?", "Is Ada Wren actors?"]
    assert compare("Are Ivo Tarn and Ada Wren actors?", PASSAGES, lambda own: judge(own, -1)) is None
    assert compare("Are they Ivo Tarn and Ada Wren?", PASSAGES, judge) is None
    assert compare("Are Ivo Tarn and Ada Wren married to each other?", PASSAGES, judge) is None


def test_a_judge_chooses_only_between_the_two_names():
    def judge(prompts):
        ((_, context, names, _),) = prompts
        assert [context[slice(*own)] for own in names] == ["Ivo Tarn", "Ada Wren"]
        return [Reply("Wren", (names[1][1] - 4, names[1][1]), 0, 3)]

    assert compare("Who is Welsh, Ivo Tarn or Ada Wren?", PASSAGES, judge).answer == "Ada Wren"
