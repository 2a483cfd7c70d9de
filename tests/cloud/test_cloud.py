"""Runs each of scenarios.py in a network of its own, which has only loopback.

Google's libraries would otherwise look for the cloud's metadata server, and for its real storage.
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
SCENARIOS = Path(__file__).with_name("scenarios.py")


@pytest.mark.system
@pytest.mark.parametrize("scenario", ["object_store", "dataflow"])
def test_in_isolation(scenario, handbook_index):
    """`handbook_index` also downloads the embedding model, which the isolated network could not reach."""
    if importlib.util.find_spec("apitools") is None:
        pytest.skip("needs Google's libraries: run `make dataflow`")
    if subprocess.run(["env", *ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs `unshare --net` and `ip`, to be sure that nothing leaves this machine")
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    command = [*ISOLATED, sys.executable, "-m", "pytest", "-q", "--tb=short", SCENARIOS, "-k", scenario]
    direct |= {"NO_GCE_CHECK": "true", "HOPGRAPH_INDEX": str(handbook_index)}
    result = subprocess.run(command, env=direct, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout
