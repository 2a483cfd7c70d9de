"""The tutorial's commands run as they are written, and print what it shows."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
# Each command, with the output that is shown under it, if there is any.
STEPS = re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", TUTORIAL, re.DOTALL)


def without_scores(text):
    """Scores differ a little between processors, and the width of their columns differs with them."""
    return " ".join(re.sub(r"\d+\.\d+", "#", text).split())


@pytest.mark.system
def test_the_tutorial_prints_what_it_shows(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    assert {shlex.split(command)[1] for command, _ in STEPS} == {
        *("download", "preprocess", "inspect", "train", "evaluate", "answer")
    }
    for command, shown in STEPS:
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        if "cannot be loaded" in done.stderr:
            pytest.skip(f"needs Hugging Face: {done.stderr}")
        assert done.returncode == 0, done.stderr
        pattern = ".*".join(re.escape(without_scores(part)) for part in shown.split("…"))
        assert re.search(pattern, without_scores(done.stdout)), f"{command}printed:\n{done.stdout}"

    metrics = json.loads((tmp_path / "run/test/metrics.json").read_text())
    assert metrics["f1"] > 70
    assert metrics["sp_f1"] > 70 > 30 > metrics["baselines"]["tf-idf-facts"]["sp_f1"]
    assert "Selwick Dock" in (tmp_path / "graph.html").read_text()
    assert '<mark class="answer">Kirkby' in (tmp_path / "answer.html").read_text()


def test_make_demo_runs_the_tutorials_steps_and_the_readme_shows_its_answer():
    recipe = subprocess.run(
        ["make", "--dry-run", "--silent", "demo", "INSTALLED="], cwd=ROOT, capture_output=True, text=True
    ).stdout
    commands = re.findall(r"^\.venv/bin/(hopgraph .*)", recipe.replace("\\\n", ""), re.MULTILINE)
    demo = [shlex.split(re.sub("build/demo/|--overwrite", "", command)) for command in commands]
    shown = {tuple(shlex.split(command.replace("\\\n", ""))): output for command, output in STEPS}
    assert [words[1] for words in demo] == ["preprocess", "train", "evaluate", "answer"]
    assert set(map(tuple, demo)) <= shown.keys()
    assert shown[tuple(demo[-1])].partition("\nWrote")[0] in (ROOT / "README.md").read_text()
