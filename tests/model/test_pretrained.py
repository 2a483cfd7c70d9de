"""Default models are pinned, and once they are cached the Hub is not asked."""

import re

import pytest
from support import ROOT, python

from hopgraph.model.revisions import REVISIONS
from hopgraph.model.settings import ENTAILMENT_MODEL

LOAD = f"""
import torch
from hopgraph.model.entailment import Entailment
from hopgraph.model.pretrained import commit_of
Entailment({ENTAILMENT_MODEL!r}, torch.device("cpu"))
print(commit_of({ENTAILMENT_MODEL!r}))
"""


def test_every_model_that_the_code_names_is_pinned():
    owners = "|".join({name.split("/")[0] for name in REVISIONS})
    paths = [path for package in ("model", "search") for path in (ROOT / package).rglob("*.py")]
    code = "".join(path.read_text() for path in paths if path.name != "revisions.py")
    assert set(re.findall(rf'"((?:{owners})/[\w.-]+)"', code)) == set(REVISIONS)


@pytest.mark.usefixtures("entailment")
@pytest.mark.system
def test_a_cached_model_loads_without_a_request(hub):
    loaded = python("-c", LOAD)
    assert (loaded.stdout.strip(), hub.asked) == (REVISIONS[ENTAILMENT_MODEL], []), loaded.stderr
