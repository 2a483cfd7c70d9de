"""Kills, retries and changed commands."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from support import SAMPLE
from support.raw import quick_preprocess, write_wikihow

from hopgraph.errors import UserError
from hopgraph.pipeline import launch
from hopgraph.pipeline.beam import launcher, storage, versions
from hopgraph.pipeline.sharding import beam_graph, staging, steps
from hopgraph.pipeline.shards import ShardFolder

TEXT = " Rinse the beans. Soak them overnight.\n, Boil the beans in a pan."


class Killed(BaseException):
    pass


def run(input, output, **options):
    return quick_preprocess(dataset="wikihow", input=str(input), output=str(output), **options)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def shard_times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*.parquet")}


def articles(path, number, text=TEXT):
    return write_wikihow(path, [("Soak the beans.", f"How to Cook {n} Beans", text) for n in range(number)])


def command(source, out):
    start = [sys.executable, "-c", "from hopgraph.cli import main; main()", "preprocess", "--workers", "2"]
    return [*start, "--dataset", "wikihow", "--input", source, "--output", out, "--coreference", "lexical"]


@pytest.mark.system
def test_after_sigkill_the_same_command_keeps_the_finished_shards(tmp_path, capsys):
    source, out = articles(tmp_path / "a.csv", 1_000, TEXT * 4), tmp_path / "out"
    with subprocess.Popen(command(source, out), stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as launcher:
        while not list(out.glob("unfinished/plans/*/shards/*/*.json")):
            assert launcher.poll() is None
            time.sleep(0.01)
        with pytest.raises(UserError, match="Another hopgraph command is writing"):
            run(SAMPLE, out, overwrite=True)
        os.kill(launcher.pid, signal.SIGKILL)
        launcher.communicate(timeout=60)  # the workers hold the pipe, so this shows that they end too
    with pytest.raises(UserError, match="not a finished output"):
        ShardFolder(str(out))
    receipts = {f"{path.parent.name}/{path.stem}" for path in out.glob("unfinished/plans/*/shards/*/*.json")}
    finished = {
        path: when for path, when in shard_times(out).items() if f"{path.parent.name}/{path.stem}" in receipts
    }

    run(source, out)
    assert "Resuming" in capsys.readouterr().out
    assert finished
    assert finished.items() < shard_times(out).items()
    run(source, tmp_path / "whole")
    assert contents(out) == contents(tmp_path / "whole")


def failure_of(launcher):
    try:
        errors = launcher.communicate(timeout=90)[1]
    finally:
        launcher.kill()
    assert (launcher.returncode, "Traceback" in errors) == (1, False), errors
    return errors


def workers_of(launcher):
    commands = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended
            commands[int(process.name)] = (process / "cmdline").read_bytes()
    ending = f"local_runner\0{launcher.pid}\0".encode()
    return sorted(pid for pid, command in commands.items() if command.endswith(ending))


@pytest.mark.system
@pytest.mark.parametrize("written", ["*", "unfinished/plans/*/documents/*/*.json"], ids=["starting", "busy"])
def test_a_killed_worker_is_a_message(tmp_path, written):
    source, out = articles(tmp_path / "a.csv", 1_000, TEXT * 4), tmp_path / "out"
    with subprocess.Popen(command(source, out), stderr=subprocess.PIPE, text=True) as launcher:
        while not (list(out.glob(written)) and len(workers := workers_of(launcher)) == 2):
            assert launcher.poll() is None
            time.sleep(0.01)
        # Pause the other worker, so that it is still starting when the job fails.
        os.kill(workers[0], signal.SIGSTOP)
        os.kill(workers[1], signal.SIGKILL)
        time.sleep(3)
        os.kill(workers[0], signal.SIGCONT)
        assert "A worker was killed" in failure_of(launcher)
    assert not workers_of(launcher)


@pytest.mark.system
def test_a_worker_killed_in_the_last_step_is_a_message(tmp_path):
    program = f"""
import os, sys, apache_beam as beam
from hopgraph.errors import UserError
from hopgraph.pipeline.beam.launcher import Launcher
launcher = Launcher("input", {str(tmp_path)!r}, 2, [])
launcher.pipeline | beam.Create([0]) | beam.Map(lambda _: os.kill(os.getpid(), 9))
try:
    launcher.run([], 0, list)
except UserError as error:
    sys.exit(str(error))
"""
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True) as launcher:
        assert "A worker was killed" in failure_of(launcher)


@pytest.mark.system
def test_a_full_disk_in_a_worker_is_a_message(tmp_path):
    def limit_files():  # the staged input is under this limit, and the tokenised chunk is over it
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    source = articles(tmp_path / "a.csv", 10, TEXT * 80)  # few enough to stay in one chunk
    result = subprocess.run(
        command(source, tmp_path / "out"), capture_output=True, text=True, preexec_fn=limit_files
    )
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    assert "A worker failed: OSError: [Errno 27] File too large" in result.stderr


@pytest.fixture
def without_beam(monkeypatch):
    """Runs the job's steps in order without Beam, which is fast enough to interrupt dozens of times."""

    def run_steps(pipeline, job):
        for chunk in steps.begin(job):
            steps.split_chunk(chunk, job)
        annotate = beam_graph._Annotate(job)
        annotate.setup()
        for chunk in beam_graph._fit_and_list_chunks(0, job):
            list(annotate.process(chunk))
        steps.write_manifest(job)

    monkeypatch.setattr(launch, "_run", run_steps)


def run_until(changes, input, output, **options):
    """Simulates a kill at the given number of file creations, renames or deletions. True if it finished."""
    made = count(1)

    def counted(operation):
        def change(*arguments, **keywords):
            if next(made) >= changes:
                raise Killed
            return operation(*arguments, **keywords)

        return change

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", counted(Path.replace))
        patch.setattr(Path, "touch", counted(Path.touch))
        for name in ("create", "delete"):
            patch.setattr(storage.FileSystems, name, counted(getattr(storage.FileSystems, name)))
        try:
            return bool(run(input, output, **options))
        except Killed:
            return False


@pytest.mark.usefixtures("without_beam")
@pytest.mark.parametrize("replaces", [False, True])
def test_a_kill_between_any_two_changes_to_the_disk_loses_nothing(tmp_path, replaces):
    source, other = articles(tmp_path / "a.csv", 2), articles(tmp_path / "b.csv", 30)
    run(source, tmp_path / "whole")
    run(other, tmp_path / "other")
    for changes in count(1):
        out = tmp_path / str(changes)
        if replaces:
            shutil.copytree(tmp_path / "other", out)
        if run_until(changes, source, out, overwrite=replaces):
            break
        run(source, out, overwrite=replaces)
        assert contents(out) == contents(tmp_path / "whole"), changes
    assert changes > 25


@pytest.fixture
def unfinished(tmp_path, monkeypatch, without_beam):
    monkeypatch.setattr(staging, "CHUNK_SIZE", 4)
    source, out = articles(tmp_path / "a.csv", 20), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(steps, "write_manifest", lambda job: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(source, out)
    return source, out


@pytest.mark.parametrize("change", ["input", "settings", "code"])
def test_a_changed_command_needs_overwrite_and_keeps_no_old_shard(unfinished, change, tmp_path, monkeypatch):
    (source, out), options = unfinished, {"topics": 3} if change == "settings" else {}
    before = shard_times(out)
    if change == "input":
        articles(source, 5, TEXT.replace("pan", "pot"))
    if change == "code":
        monkeypatch.setattr(versions, "version", lambda name: "99")
    with pytest.raises(UserError, match=r"unfinished run of other input, settings or code\. Add --overwrite"):
        run(source, out, **options)
    assert shard_times(out) == before

    run(source, out, overwrite=True, **options)
    run(source, tmp_path / "whole", **options)
    assert contents(out) == contents(tmp_path / "whole")


def test_a_shard_damaged_between_two_runs_is_made_again(unfinished):
    source, out = unfinished
    whole = (out / "train/00001.parquet").read_bytes()
    (out / "train/00001.parquet").write_bytes(whole[:100])
    run(source, out)
    assert (out / "train/00001.parquet").read_bytes() == whole


def test_a_finished_folder_with_a_cut_shard_is_mended(unfinished):
    run(*unfinished)
    whole = contents(out := unfinished[1])
    os.truncate(out / "train/00001.parquet", 100)
    run(*unfinished)
    assert contents(out) == whole


@pytest.mark.usefixtures("without_beam")
def test_a_command_whose_job_is_refused_leaves_the_running_job_whole(tmp_path, monkeypatch):
    """On Dataflow, the first job goes on after its command has ended, and a second job is refused."""
    first = articles(tmp_path / "a.csv", 20)
    second = articles(tmp_path / "b.csv", 9, TEXT.replace("pan", "pot"))
    run(first, tmp_path / "whole")
    run_steps, jobs = launch._run, []

    def submit(pipeline, job):
        if not jobs:
            jobs.append(job)
            steps.begin(job)
        raise Killed

    monkeypatch.setattr(launch, "_run", submit)
    for source in (first, second):
        with pytest.raises(Killed):
            run(source, tmp_path / "out", overwrite=True)
    run_steps(None, jobs[0])
    run(first, tmp_path / "out")
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_finished_shards_stay_until_overwrite_is_given(unfinished, capsys):
    source, out = unfinished
    run(source, out)
    files, times = contents(out), shard_times(out)
    run(source, out)
    assert "holds these shards, finished" in capsys.readouterr().out
    articles(source, 21)
    with pytest.raises(UserError, match="other input"):
        run(source, out)
    assert (contents(out), shard_times(out)) == (files, times)


def test_retried_bundles_change_nothing(shards, tmp_path, monkeypatch):
    """The runner repeats every bundle. The first tries lose their receipts, as if their workers had died."""
    write, tries = storage.write, Counter()

    def lose_first_receipts(path, data):
        tries[path] += 1
        if "/plans/" not in path or tries[path] > 1:
            write(path, data)

    monkeypatch.setattr(storage, "write", lose_first_receipts)
    monkeypatch.setattr(launcher, "local_runner", lambda: FnApiRunner(bundle_repeat=1))
    run(SAMPLE, tmp_path)
    assert {tries[str(tmp_path / name)] for name in ("train/00000-00.parquet", "fitted/lda.npy")} == {2}
    assert contents(tmp_path) == contents(shards)


def test_a_worker_with_other_code_refuses_to_work():
    with pytest.raises(UserError, match=r"A worker has gensim .* and the launcher has 3\.0"):
        versions.require_versions(versions.versions_of(["hopgraph"]) | {"gensim": "3.0"})
