"""The GPU path on a machine with none. It finds a tensor on the wrong device, and says nothing of kernels."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import ROOT

KINDS = ["abs-joint", "abs", "ext-joint", "mhpgm", "msg", "facts", "on-bert", "on-t5", "on-bart", "hgn"]

pytestmark = pytest.mark.skipif(
    bool(torch.version.cuda) or sys.platform != "linux" or not shutil.which("g++"),
    reason="needs a CPU-only torch on Linux, and g++",
)


@pytest.fixture(scope="module")
def failures(shards, tmp_path_factory):
    work, library = tmp_path_factory.mktemp("pretend"), Path(torch.__file__).parent
    shim = shutil.copytree(Path(__file__).parent / "pretend_cuda", work / "shim")
    build = ["g++", "-std=c++20", "-shared", "-fPIC", "guard.cpp", "-o", "guard.so", f"-I{library}/include"]
    build += [f"-L{library}/lib", "-lc10", "-ltorch_cpu", f"-Wl,-rpath,{library}/lib"]
    subprocess.run(build, cwd=shim, check=True)
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "HOPGRAPH_CACHE": str(work / "cache")}
    subprocess.run([sys.executable, shim / "runs.py", shards, work], env=environment, check=True)
    return json.loads((work / "failures.json").read_text())


@pytest.mark.system
@pytest.mark.parametrize("kind", KINDS)
def test_a_run_trains_resumes_and_answers(failures, kind):
    assert not failures[kind], failures[kind]
