"""Settings files, runs on Hugging Face, help, and the Python API."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, SAMPLE, hopgraph, python, weights_of
from support.backbones import save_backbone
from support.raw import quick_preprocess
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from hopgraph import __version__
from hopgraph.answer import Answerer
from hopgraph.commands import flags
from hopgraph.evaluate import evaluate as score
from hopgraph.pipeline.shards import ShardFolder
from hopgraph.pipeline.sources.shared_runs import run_folder
from hopgraph.train import train


def settings_of(run):
    return json.loads((run / "run.json").read_text())["settings"]


def test_a_runs_own_file_repeats_it(shards, tmp_path):
    given = ("--model=gmqs-ext", "--preset=tiny", "--max-steps=3", "--seed=7", "--hops=1", "--no-cues")
    hopgraph("train", *given, "--data", shards, "--output", tmp_path / "first")
    hopgraph("train", "--settings", tmp_path / "first/run.json", "--output", tmp_path / "again")
    assert weights_of(tmp_path / "again") == weights_of(tmp_path / "first")
    assert (settings_of(tmp_path / "again")["hops"], settings_of(tmp_path / "again")["cues"]) == (1, False)


def test_the_command_line_overrides_the_file_and_tensorboard_gets_the_settings(shards, tmp_path):
    (file := tmp_path / "settings.toml").write_text(
        f'model = "gmqs-ext"\ndata = ["{shards}"]\npreset = "tiny"\n'
        "max-steps = 1\nhops = 1\nlearning_rate = 2e-3",
        encoding="utf-8-sig",
    )
    hopgraph("train", "--hops=3", "--settings", file, "--output", run := tmp_path / "run")
    assert (settings_of(run)["hops"], settings_of(run)["learning_rate"]) == (3, 0.002)

    events = EventAccumulator(str(run / "tensorboard")).Reload()
    stored = events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert HParamsPluginData.FromString(stored).session_start_info.hparams["hops"].number_value == 3
    best = json.loads((run / "run.json").read_text())["best"]["gmqs"]["dev"]
    assert events.Tensors("gmqs/best_dev")[0].tensor_proto.float_val == pytest.approx([best])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"hopz": 2}', "'hopz', which is no setting"),
        ('{"overwrite": true}', "'overwrite', which is no setting"),
        ('{"reader": {"epoch": 2}}', "'reader.epoch', which is no setting"),
        ('{"heads": 2.5}', "heads must be a whole number, not 2.5"),
        ('{"heads": true}', "heads must be a whole number, not True"),
        ('{"reader": {"verifies": "no"}}', "reader.verifies must be true or false, not 'no'"),
        ("hops: 2", "is not JSON"),
        ("[1]", "must map flags"),
        ('{"format_version": 3}', "does not hold the flags"),
    ],
)
def test_a_bad_settings_file_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "settings.json").write_text(text)
    with pytest.raises(SystemExit, match=cause):
        hopgraph("train", "--settings", tmp_path / "settings.json")


def test_a_run_is_taken_from_hugging_face_by_its_name(extractive_run, hub, tmp_path, monkeypatch):
    commit, files = "0" * 40, [path for path in extractive_run.rglob("*") if path.is_file()]
    stored = {str(path.relative_to(extractive_run)): path.read_bytes() for path in files} | {"run.py": b"1/0"}
    about = {"id": "team/run", "sha": commit, "siblings": [{"rfilename": name} for name in stored]}
    tree = [
        {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
        for name, data in stored.items()
    ]
    hub.files["/api/models/team/run/revision/main"] = json.dumps(about).encode()
    hub.files[f"/api/models/team/run/tree/{commit}"] = json.dumps(tree).encode()
    hub.files.update({f"/team/run/resolve/{commit}/{name}": data for name, data in stored.items()})
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))

    def answer(run):
        asked = ("--question=How to Bake Bread", "--document", SAMPLE / "bread.txt", "--json")
        return python("-c", "from hopgraph.cli import main; main()", "answer", "--run", run, *asked)

    shared = answer("team/run")
    expected = Answerer(extractive_run).answer("How to Bake Bread", (SAMPLE / "bread.txt").read_text())
    assert json.loads(shared.stdout or "{}").get("answer") == expected["answer"], shared.stderr
    assert not [path for path in hub.asked if path.endswith("run.py")]
    assert "is not a folder here, and could not be fetched" in answer("team/absent").stderr


def test_a_path_below_a_folder_at_hand_is_no_repository(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run_folder("sample/absent") == "sample/absent"


def test_help_fits_a_screen_and_help_all_has_every_flag(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def printed(*words):
        with pytest.raises(SystemExit):
            hopgraph(*words)
        return capsys.readouterr().out

    for name, command in flags._parser()[1].items():
        assert len(printed(name, "--help").splitlines()) <= 36
        assert all(action.help for action in command._actions)
    everything = printed("train", "--help-all")
    assert "--selector-edges" in everything
    assert "selector.width: size of a node's state (default: 64; base: 256; paper: 768)" in everything
    assert printed("--version") == f"hopgraph {__version__}\n"


def test_a_run_is_repeated_and_resumed_from_any_folder(shards, tmp_path, monkeypatch, capsys):
    shutil.copytree(shards, tmp_path / "project/shards")
    monkeypatch.chdir(tmp_path / "project")
    flags = ["--model=gmqs-ext", "--preset=tiny", "--max-steps=2", "--data=shards"]
    hopgraph("train", *flags, "--output", "runs/first")
    hopgraph("train", *flags, "--init", "runs/first", "--output", "runs/tuned")
    (tmp_path / "project").rename(tmp_path / "moved")
    monkeypatch.chdir(tmp_path)
    hopgraph("train", "--settings", "moved/runs/tuned/run.json", "--output", "again")
    assert weights_of(tmp_path / "again") == weights_of(tmp_path / "moved/runs/tuned")
    hopgraph("train", "--settings", "moved/runs/first/run.json", "--output", "moved/runs/first")
    assert "holds this run, finished" in capsys.readouterr().out


def test_the_python_api_takes_paths_and_one_folder_for_a_list(tmp_path):
    shards, run = tmp_path / "shards", tmp_path / "run"
    quick_preprocess(dataset="wikihow", input=SAMPLE, output=shards)
    quick_preprocess(dataset="wikihow", input=SAMPLE, output=tmp_path / "more", fitted=shards)
    backbone = Path(save_backbone("bert", shards, tmp_path / "bert"))
    train(model="gmqs-ext", data=shards, output=run, preset="tiny", max_steps=1, backbone=backbone)
    train(model="gmqs-ext", data=str(tmp_path / "more"), output=tmp_path / "tuned", init=run, max_steps=1)
    first = score(run=run, data=shards, output=tmp_path / "first")
    again = score(
        predictions=tmp_path / "first/predictions.jsonl",
        data=shards,
        output=tmp_path / "again",
        against=tmp_path / "first",
    )
    assert (first["run"], again["rouge1"], again["against"]["changed"]) == (str(run), first["rouge1"], 0)
    assert ShardFolder(shards).shards("dev")[0].read().num_rows == 4


def test_python_m_hopgraph_is_the_command():
    assert python("-m", "hopgraph", "--version").stdout == f"hopgraph {__version__}\n"


def test_a_shared_run_cannot_name_code_on_the_hub(shards, hub, tmp_path):
    backbone, run = save_backbone("bart", shards, tmp_path / "bart"), tmp_path / "run"
    train(model="gmqs-abs", preset="tiny", backbone=backbone, max_steps=1, data=shards, output=run)
    named = dict.fromkeys(("attn_implementation", "experts_implementation"), "stranger/kernel")
    config = run / "backbone" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | named))
    asked = ("--question=How to Bake Bread", "--document", SAMPLE / "bread.txt")
    answered = python("-c", "from hopgraph.cli import main; main()", "answer", "--run", run, *asked)
    assert (answered.returncode, hub.asked) == (0, []), answered.stderr
