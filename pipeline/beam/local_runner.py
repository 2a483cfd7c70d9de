"""Beam's runner for this machine, and the entry point of its worker processes."""

import logging
import os
import shlex
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from io import StringIO

from apache_beam.portability import python_urns
from apache_beam.runners.portability.fn_api_runner import fn_runner, worker_handlers
from apache_beam.runners.worker import sdk_worker_main
from apache_beam.transforms.environments import SubprocessSDKEnvironment


def local_runner() -> fn_runner.FnApiRunner:
    """A runner that starts its workers as subprocesses.

    Beam's `direct_running_mode=multi_processing` does the same, but fails when Python's path has a space.
    Plain `DirectRunner` would first try to download a binary.
    """
    # Without `direct_running_mode`, Beam wrongly warns that the workers will not run in parallel.
    logging.getLogger(fn_runner.__name__).addFilter(
        lambda record: "direct_num_workers" not in str(record.msg)
    )
    # Workers import from where the launcher does. Without -P, the current folder's files would come first.
    worker = shlex.join([sys.executable, "-P", "-m", __name__, str(os.getpid())])
    command = f"export PYTHONPATH={shlex.quote(os.pathsep.join(sys.path))}; exec {worker}"
    return fn_runner.FnApiRunner(default_environment=SubprocessSDKEnvironment.from_command_string(command))


@worker_handlers.WorkerHandler.register_environment(python_urns.SUBPROCESS_SDK, bytes)
class _WatchedWorker(worker_handlers.SubprocessSdkWorkerHandler):
    """A worker handler that fails the job when its process dies.

    Beam's own handler waits for ever if the process dies while starting, or in a step with no output.
    """

    def start_worker(self) -> None:
        super().start_worker()
        self._closing = threading.Event()
        threading.Thread(target=self._fail_requests_after_exit, daemon=True).start()

    def _fail_requests_after_exit(self) -> None:
        self.worker_thread.join()  # this thread ends when the worker's process does
        while not self._closing.wait(0.2):  # keep going, since the runner may send more requests
            with suppress(Exception):  # a broken channel raises its error here, and in the runner too
                self.control_conn.abort(RuntimeError("A worker ended early."))
                self.data_conn.close()

    def close(self) -> None:
        self._closing.set()
        # Beam sends the stop marker only to workers that have connected, but waits for all of them to end.
        self.control_conn.push(worker_handlers.BeamFnControlServicer._DONE_MARKER)
        super().close()


@contextmanager
def quietly() -> Iterator[None]:
    """Silences the local runner's threads, which would each print a traceback when a worker fails.

    The failure is still raised as an exception.
    """
    failures: list[str] = []
    hook, disabled = threading.excepthook, logging.root.manager.disable
    threading.excepthook = lambda failure: failures.append(str(failure.exc_value))
    logging.disable(logging.ERROR)
    try:
        yield
    except Exception as error:
        if any("Worker subprocess exited" in failure for failure in failures):
            raise RuntimeError("A worker was killed. If memory ran out, use fewer --workers.") from error
        raise
    finally:
        threading.excepthook = hook
        logging.disable(disabled)


def _exit_with_parent(launcher: int) -> None:
    """Exits once the launcher has died. Otherwise its workers would go on writing to the output folder."""
    while os.getppid() == launcher:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, args=[int(sys.argv.pop())], daemon=True).start()
    logging.disable(logging.ERROR)  # the runner passes no log level on, and the default buries progress
    with redirect_stderr(StringIO()):  # a failure is sent to the runner, and would be printed as well
        sdk_worker_main.main(sys.argv)
    os._exit(0)  # every file is closed, and freeing spaCy's model object by object takes seconds
