import pytest
from support import REAL_DATA, needs_real_data
from support.raw import outcomes, write_wikihow

from hopgraph.errors import UserError
from hopgraph.pipeline.example import Example
from hopgraph.pipeline.sources.wikihow import split_steps, without_method_number

TEXT = " A text that is a good deal longer than its headline."


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        (" First.;\n, Second.\n\n, Third.", ["First.", "Second.", "Third."]),
        ("\nCut it.,\nFold it!,Glue it.", ["Cut it.", "Fold it!", "Glue it."]),
        (";\n,,, Fourth.", ["", "", "", "Fourth."]),
        ('Click "Save.",\nQuit.', ['Click "Save."', "Quit."]),
        ("Add nuts, seeds, etc., and stir.", ["Add nuts, seeds, etc., and stir."]),
        ("Use a browser, e.g., Firefox.", ["Use a browser, e.g., Firefox."]),
        ("In the U.S., Labor Day is free.", ["In the U.S., Labor Day is free."]),
        ("Wear gloves.Be calm.A rabbit bites.", ["Wear gloves. Be calm. A rabbit bites."]),
        ("See www.example.com for 2.5 kg of ASP.NET.", ["See www.example.com for 2.5 kg of ASP.NET."]),
    ],
)
def test_steps(text, steps):
    assert split_steps(text) == steps


@pytest.mark.parametrize(
    ("title", "question"),
    [
        ("Be an Artist1", "Be an Artist"),
        ("Cook Carrots15", "Cook Carrots"),
        ("Dress (Girls)2", "Dress (Girls)"),
        ("Cite a PDF1", "Cite a PDF"),
        ("Get Nuketown 20251", "Get Nuketown 2025"),
        ("Reboot Windows 72", "Reboot Windows 7"),
        ("Convert to MP33", "Convert to MP3"),
        *((title, title) for title in ("Date Over 40", "Use Windows 8", "Use Word 2016", "Convert to MP3")),
    ],
)
def test_only_the_method_number_leaves_the_title(title, question):
    assert without_method_number(title) == question


def test_a_titles_own_number_stays(tmp_path):
    texts = {"Beat Level 23": TEXT, "Play FIFA 11": "FIFA 11 is fun.", "Use Windows 82": "Start Windows 8."}
    texts |= dict.fromkeys(("Use iOS 61", "Use iOS 62"), TEXT)
    path = write_wikihow(tmp_path / "a.csv", [("Go.", title, text) for title, text in texts.items()])
    questions = ["Beat Level 23", "Play FIFA 11", "Use Windows 8", "Use iOS 6", "Use iOS 6"]
    assert [example.question for example in outcomes("wikihow", path)] == questions


def splits_or_reasons(folder):
    """Each record's split, or the reason why it was rejected or skipped."""
    return [o.split if isinstance(o, Example) else o.args[0] for o in outcomes("wikihow", folder)]


@pytest.fixture
def folder(tmp_path):
    rows = [("Go.", "How to Test?1", TEXT), (TEXT, "How to Dév", TEXT), ("Go.", "A", TEXT), (TEXT, "B", TEXT)]
    write_wikihow(tmp_path / "all.csv", [*rows, ("Go.", "C", ",,;"), ("", "D", TEXT), ("Go.", "A", TEXT)])
    (tmp_path / "all_test.txt").write_text("HowtoTest1\n")
    (tmp_path / "all_val.txt").write_bytes("HowtoDév\r\n".encode("utf-8-sig"))
    return tmp_path


def test_lists_give_the_splits_and_the_headline_filter_is_for_training_only(folder):
    assert splits_or_reasons(folder) == [
        "test",
        "dev",
        "train",
        "long_headline",
        "empty_document",
        "empty_answer",
        "duplicate_id",
    ]


def test_a_training_list_replaces_the_filter(folder):
    (folder / "all_train.txt").write_text("B\n")
    assert splits_or_reasons(folder)[:4] == ["test", "dev", "unlisted", "train"]


def test_without_lists_an_articles_methods_share_a_split(tmp_path):
    write_wikihow(
        tmp_path / "a.csv", [("Go.", f"Win {n} Times{part}", TEXT) for n in range(200) for part in "12"]
    )
    splits = splits_or_reasons(tmp_path)
    assert splits[::2] == splits[1::2]
    assert 0.7 < splits.count("train") / len(splits) < 0.9
    assert set(splits) == {"train", "dev", "test"}


@needs_real_data
def test_real_forms():
    forms = REAL_DATA / "forms/wikihow"
    windows, plain = (
        outcomes("wikihow", forms / f"wikihowAll_{n}.csv") for n in ("hf_dummy_crlf", "pandas_shard_lf")
    )
    assert windows[0].question == plain[0].question == "How to Be an Organized Artist"
    assert windows[0].answer == plain[0].answer
    assert splits_or_reasons(forms / "wikihowAll_quirky_rows.csv") == [
        "empty_document",
        "empty_document",
        "long_headline",
    ]
    with pytest.raises(UserError, match=r"Use wikihowAll\.csv"):
        outcomes("wikihow", forms / "wikihowSep_hf_dummy.csv")
