import json

import pytest
from support.multihop import question, save_language_model
from support.raw import quick_preprocess


@pytest.fixture(scope="session")
def language_model(tmp_path_factory):
    return save_language_model(tmp_path_factory.mktemp("language_model"))


@pytest.fixture(scope="session")
def hotpot(tmp_path_factory):
    """96 sound training questions and two with unusable labels, 16 dev, and 3 test ones with no labels."""
    raw = tmp_path_factory.mktemp("hotpot")
    train, dev = [question(n) for n in range(98)], [question(n) for n in range(100, 116)]
    train[96]["supporting_facts"] = [["Absent", 0]]
    train[97]["answer"] = None
    for record in (train[1], dev[1]):
        record["context"][0][1].append(" ")
    test = [{name: question(n)[name] for name in ("_id", "question", "context")} for n in range(200, 203)]
    for name, records in {"train": train, "dev": dev, "test": test}.items():
        (raw / f"hotpot_{name}.json").write_text(json.dumps(records))
    quick_preprocess(dataset="hotpotqa", input=str(raw), output=str(raw / "shards"))
    return raw / "shards"
