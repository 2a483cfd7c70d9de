"""What a backbone copies is spelled as in the source, though T5's tokenizer lacks many characters."""

import pytest
from support import CASES

from hopgraph.errors import UserError
from hopgraph.model.gmqs.backbone.spelling import Spelling
from hopgraph.model.gmqs.backbone.windows import WindowBatcher
from hopgraph.model.gmqs.defaults import BACKBONE
from hopgraph.model.gmqs.settings import Settings
from hopgraph.model.pretrained import load_tokenizer, loading

SENTENCES = (CASES / "text/copied-words.txt").read_text().splitlines()
SENTENCES += ["Age ≥ 70 gave 5 ± 2 µg/m² of NFκB, or ½ of TGF-β.", "It fell (p≥0.10) or rose (p<0.01)."]
SENTENCES += [
    "It is accurate to ±8.27 µm below <43%.",
    "It saves to ~/logs/{room}_{date}.csv for $82,694.18.",
]


@pytest.fixture(scope="module")
def spelling():
    try:
        with loading(name := BACKBONE):
            batcher = WindowBatcher(Settings(), load_tokenizer(name), 512, "", generates=True)
    except UserError as error:
        pytest.skip(f"needs Hugging Face: {error}")
    return Spelling(batcher, batcher.decode, " ".join(SENTENCES))


def tokens(spelling, text):
    return spelling.batcher.tokenizer.encode(text, add_special_tokens=False)


@pytest.mark.parametrize("text", [*SENTENCES, "So it rose (p<0.01), and we saw 2 of them."])
def test_copied_text_is_spelled_as_in_the_source(spelling, text):
    assert spelling.text(tokens(spelling, text)) == f" {text}"


def test_the_unknown_token_may_stand_only_where_the_source_has_it(spelling):
    *before, unknown = tokens(spelling, "TGF-β")
    assert spelling.text([*before, unknown]) == " TGF-β"
    assert spelling.text([*tokens(spelling, "dog"), unknown]) == " dog\ufffd"
