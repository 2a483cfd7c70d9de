import pytest

from hopgraph.model.scoring.faults import find_faults, repeats_itself

ROW = {
    "question": "Is 5 enough?",
    "titles": ["Trial 7"],
    "sentences": ["Of 1,200 people, .5% (p < 0.050) ate 3-4 eggs."],
}


@pytest.mark.parametrize(
    ("answer", "repeats"),
    [
        ("Add the the salt.", True),
        ("Mix the salt and salt.", True),
        ("Rinse the pan, the pan.", True),
        ("Wash your hands well.\nDry them.\nWash your hands.", True),
        ("Put the lid back on the jar now, and later put the lid back on the tin.", True),
        ("Add the salt.\nAdd the sugar.", False),
        ("Add the theme and theory.", False),
        ("Count 1, 1, 2.\n…\n…", False),
        ("", False),
    ],
)
def test_repetition(answer, repeats):
    assert repeats_itself(answer) == repeats


@pytest.mark.parametrize(
    ("answer", "is_unsupported"),
    [
        ("1200 ate 4, 5 or 7.", False),
        ("0.5% did, at p < .05.", False),
        ("Eat eggs.", False),
        ("200 people did.", True),
        ("They ate 3.4 eggs.", True),
    ],
)
def test_numbers_are_compared_by_value(answer, is_unsupported):
    assert find_faults(ROW, answer)[1] == is_unsupported
