import pytest

from hopgraph.model.comparison import claims, values
from hopgraph.model.comparison.guesses import guess
from hopgraph.model.comparison.verdicts import compare
from hopgraph.model.prompts import SpanAnswer
from hopgraph.pipeline.annotate.sentences import split_sentences


def passage(title, sentences):
    return claims.TitledText([title], sentences)


PASSAGES = [
    passage(
        "Amber Road (1971 film)",
        ["It is a 1971 French-language Swiss film.", "Starring Ivo Tarn, it was directed by Ada Wren."],
    ),
    passage("Cobalt", ["Cobalt is a Swiss drama directed by Émile Roux.", "It was released on 3 May 1968."]),
    passage("Ivo Tarn", ["Ivo Tarn (born 1890) is an English actor."]),
    passage("Ada Wren", ["Ada May Wren (March 29, 1931 – 2 June 2001) was a Welsh director."]),
    passage(
        "Emile Roux (director)", ["Émile Roux( 18 March 19317 May 1990) was a British-born French director."]
    ),
    passage("Tern", ["Tern is a genus of the family Laridae.", "In 1990 it had about 1,200 known species."]),
    passage(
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
        (
            "Do Amber Road and Cobalt have the directors from the same country?",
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
    found = compare(question, PASSAGES)
    assert (found.answer, found.facts, found.is_settled) == (answer, facts, True)


def test_a_settled_verdict_cites_one_value_a_side_and_an_unsettled_one_cites_every_value():
    career = [
        "Ada Wren (1931 – 2001) was a director.",
        "In 1994 she released Cobalt.",
        "She was born in 1931.",
    ]
    passages = [passage("Ada Wren", career), PASSAGES[2], PASSAGES[0]]
    found = compare("Who is younger, Ada Wren or Ivo Tarn?", passages)
    assert (found.facts, found.is_settled) == ([(0, 0), (1, 0)], True)
    assert found.reason.startswith("Ada Wren: 1931. ")
    found = compare("Which is older, Ada Wren or Amber Road?", passages)
    assert (found.facts, found.is_settled) == ([(0, 0), (0, 1), (0, 2), (2, 0)], False)


def test_a_country_that_is_only_mentioned_gives_a_guess():
    passages = [passage("Falcon", ["Falcon stands near Nicosia, Cyprus."]), PASSAGES[1]]
    found = compare("Are Falcon and Cobalt from the same country?", passages)
    assert (found.answer, found.is_settled) == ("no", False)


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
def test_what_the_passages_do_not_say_gets_not_even_a_guess(question):
    found = compare(question, PASSAGES)
    assert found is None or not found.answer


def verdict(question, falcon, heron):
    """The settled answer from passages on Falcon and Heron with these texts, or None."""
    texts = {"Falcon": falcon, "Heron": heron}
    found = compare(question, [passage(title, split_sentences(text)) for title, text in texts.items()])
    return found.answer if found and found.is_settled else None


FIRST = "Which was released first, Falcon or Heron?"
MORE = "Which has more {}, Falcon or Heron?".format
SAME = "Are Falcon and Heron {}?".format


@pytest.mark.parametrize(
    ("falcon", "answer"),
    [
        ("Falcon was released on 2015-03-09.", "Falcon"),
        ("Released: 3 May 2019", "Heron"),
        ("In 2012, it was released.", "Falcon"),
        ("Falcon was released by Mara Olsen (born 1950) in 2020.", "Heron"),
        ("Falcon was released on 3 May 2018.", None),  # Heron's bare 2018 overlaps this day
        ("Falcon was released with port 1433.", None),
        ("Falcon was not released in 2015 as planned. It was released in 2022.", None),
        ("Falcon will be released in 2015.", None),
        ("Falcon was released in 2020. A beta was released in 2012.", None),
        ("Falcon 4 was released in 2024.", None),
        ("Falcon's predecessor was released in 2009.", None),
        ("Falcon depends on Redis, which was released in 2009.", None),
        ("Falcon is a fork of Redis released in 2009.", None),
        ("Redis was released in 2009.", None),
        ("Falcon launched Osprey in 2009.", None),
        ("In 2009 it released a plug-in.", None),
        ("Falcon was released March 3, 2009.", "Falcon"),
        ("Falcon was released in Spain and reached Mexico in 2009.", None),
    ],
)
def test_a_date_settles_it_only_if_it_is_plainly_the_sides_own(falcon, answer):
    assert verdict(FIRST, falcon, "Heron was released in 2018.") == answer


@pytest.mark.parametrize(
    ("question", "falcon", "heron", "answer"),
    [
        (FIRST, "It was released on 01/02/2024.", "It was released on 15 January 2024.", None),
        (MORE("users"), "Falcon has 2 million users.", "Heron has 900 users.", "Falcon"),
        (MORE("users"), "Falcon has twelve users.", "Heron has 1,200 active users.", "Heron"),
        (MORE("users"), "Falcon has over 100 users.", "Heron has 900 users.", None),
        (MORE("users"), "Falcon lost 1000 users.", "Heron has 900 users.", None),
        (MORE("users"), "Falcon has users in 40 countries.", "Heron has users in 9 countries.", None),
        (MORE("users"), "Falcon has 1800 users. Its beta has 12 users.", "Heron has 300 users.", None),
        (MORE("storage"), "Falcon has 2 TB of storage.", "Heron has 500 GB of storage.", "Falcon"),
        (MORE("storage"), "Falcon has 2 TB of storage.", "Heron has 500 days of storage.", None),
        (
            "Which has the longer timeout, Falcon or Heron?",
            "Its timeout is 2 minutes.",
            "Timeout: 45 s",
            "Falcon",
        ),
        (
            "Which has the lower price, Falcon or Heron?",
            "Its price is $30 a month.",
            "Its price is $100 a year.",
            "Heron",
        ),
        ("Which has the lower price, Falcon or Heron?", "Its price is $30.", "Its price is €29.", None),
        (
            SAME("in the same country"),
            "It sells in Germany. It is based in Norway.",
            "Heron is a German firm.",
            "no",
        ),
        (
            SAME("in the same country"),
            "Falcon is a Chinese cafe in London.",
            "Heron is a cafe in England.",
            None,
        ),
        (SAME("from the same country"), "It is a seller of German pumps.", "It is a German firm.", None),
        (SAME("of the same nationality"), "She is a vet in Peru.", "He is a Chilean vet.", None),
        (SAME("of the same nationality"), "She is a Swiss vet in Lima.", "He is a Chilean vet.", "no"),
        (
            SAME("based in the same city"),
            "It is based in the city of New York.",
            "It is based in the city of York.",
            "no",
        ),
        (
            SAME("based in the same city"),
            "It is based in the city of New York.",
            "It is based in the city of NY.",
            None,
        ),
        (
            SAME("run by the same team"),
            "It is run by the Data Platform team.",
            "It is run by the Data Platform team.",
            "yes",
        ),
        (SAME("run by the same team"), "It is used by the Data team.", "It is run by the Data team.", None),
        (SAME("both released after 2016"), "It was released in 2015.", "It was released in 2018.", None),
    ],
)
def test_numbers_units_and_names_settle_it_only_beyond_doubt(question, falcon, heron, answer):
    assert verdict(question, falcon, heron) == answer


@pytest.mark.parametrize(
    "text", ["He (born 3 May 1950, a star since 1970) is a singer.", "He (reigned 1509–1547) was a king."]
)
def test_other_dates_in_brackets_are_not_taken_for_a_death(text):
    assert not claims.event_dates(passage("He", [text]), ["died"])
    assert list(values.dates(text))


def guessed(question, judge):
    return guess(question, compare(question, PASSAGES), PASSAGES, judge)


def test_a_judge_is_asked_of_each_side_alone_and_settles_nothing():
    asked = []

    def judge(prompts, answerable=3):
        asked.extend(prompts)
        return [
            SpanAnswer("yes" if "actor" in prompt.context else "no", None, 0, answerable)
            for prompt in prompts
        ]

    found = guessed("Are Ivo Tarn and Ada Wren both actors?", judge)
    assert (found.answer, found.facts, found.is_settled) == ("no", [(2, 0), (3, 0)], False)
    assert [prompt.question for prompt in asked] == ["Is Ivo Tarn actors?", "Is Ada Wren actors?"]
    assert not guessed("Are Ivo Tarn and Ada Wren actors?", lambda prompts: judge(prompts, -1)).answer
    assert not guessed("Are Ivo Tarn and Ada Wren married to each other?", judge).answer


def test_a_judge_chooses_only_between_the_two_names():
    def judge(prompts):
        ((_, context, names, _),) = prompts
        assert [context[slice(*name)] for name in names] == ["Ivo Tarn", "Ada Wren"]
        return [SpanAnswer("Wren", (names[1][1] - 4, names[1][1]), 0, 3)]

    assert guessed("Who is Welsh, Ivo Tarn or Ada Wren?", judge).answer == "Ada Wren"


@pytest.mark.parametrize(
    ("question", "falcon", "heron"),
    [
        (
            SAME("in the same country"),
            "It is based in Oslo, Norway, though it was once based in Peru.",
            "It is based in Norway.",
        ),
        (
            SAME("in the same country"),
            "It is based in Oslo, but its owner is in Peru.",
            "It is based in Norway.",
        ),
        (
            SAME("in the same country"),
            "Falcon is a firm in Oslo, formerly in Peru.",
            "It is based in Norway.",
        ),
        (FIRST, "It was released long after the crash of 2008.", "It was released in 2010."),
    ],
)
def test_a_value_after_a_qualifying_word_settles_nothing(question, falcon, heron):
    assert verdict(question, falcon, heron) is None
