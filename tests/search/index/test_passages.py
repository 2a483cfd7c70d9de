import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopgraph.search.index.passages import MOST_WORDS, PASSAGE_WORDS, file_document

FILLER = "A plain sentence goes here. " * 27 + "\n\n"
PIECES = [
    *(
        "One short line.",
        "word " * 300,
        FILLER,
        "## Part",
        "Run this:",
        "```\n" + "make it so\n" * 120 + "```",
    ),
    *("1. Open it.\n2. Shut it.", "- " + "item " * 90, "| A | B |\n|-|-|\n| 1 | 2 |", "```\n  make\n}\n```"),
]


@settings(deadline=None, max_examples=40)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8), st.sampled_from(["a.md", "a.txt"]))
def test_passages_are_bounded_lose_nothing_and_keep_the_documents_order(pieces, name):
    document = file_document(name, "\n\n".join(pieces).encode())
    sentences = [sentence for passage in document.passages for sentence in passage.sentences]
    slack = 2 if name == "a.txt" else 0  # plain text keeps markup that lies between sentences
    assert max(len(passage.text.split()) for passage in document.passages) <= MOST_WORDS + slack
    assert all(document.text[sentence.start :].startswith(sentence.text) for sentence in sentences)
    assert all(passage.text in document.text for passage in document.passages)
    kept, whole = (
        [word for word in text.split() if word.isalpha() and word != "Part"]
        for text in (" ".join(sentence.text for sentence in sentences), document.text)
    )
    assert kept == whole


def test_prose_is_cut_into_passages_of_like_length():
    lengths = [
        len(passage.text.split()) for passage in file_document("a.txt", FILLER.strip().encode() * 3).passages
    ]
    assert PASSAGE_WORDS / 2 < min(lengths) <= max(lengths) <= PASSAGE_WORDS


@pytest.mark.parametrize(
    ("name", "structure", "together"),
    [
        (
            "a.md",
            "To deploy, run:\n\n```\n" + "make all\n" * 20 + "```",
            "To deploy, run:\n\nmake all\nmake all",
        ),
        ("a.md", "Do this.\n\n" + "1. Turn it a little to the left.\n" * 9, "Do this.\n\n1. Turn"),
        ("a.html", f"<dl><dt>Refunds<dd>{'They take a week. ' * 9}</dl>", "Refunds\n\nThey take"),
        ("a.txt", "How long is a refund?\n\n" + "It takes a week. " * 9, "refund?\n\nIt takes"),
    ],
)
def test_what_belongs_together_is_not_parted(name, structure, together):
    (passage,) = [
        one for one in file_document(name, (FILLER + structure).encode()).passages if together in one.text
    ]
    assert passage.text.split()[-1] == structure.removesuffix("```").removesuffix("</dl>").split()[-1]


def test_a_passage_knows_its_files_name_and_folders():
    (passage,) = file_document("leases/2023/bolt_ltd.md", b"# Lease\n\n## Rent\n\nIt is 40.").passages
    assert passage.labelled == "leases 2023 bolt ltd: Lease: Rent: It is 40."
    assert {"bolt", "2023"} <= set(passage.terms)


def test_an_options_name_stays_with_its_description():
    description = "It sets one of the many ways in which the program starts. " * 7
    text = "".join(f"option{number}\n\n{description}\n\nDefault: {number}\n\n" for number in range(6))
    passages = file_document("options.txt", text.encode()).passages
    assert len(passages) > 2
    assert not [passage for passage in passages if passage.text.startswith("It sets")]
