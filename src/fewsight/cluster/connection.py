"""Join a Ray cluster, or start a private one, without a word from Ray on the terminal."""

import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

from fewsight.errors import FewsightError, check_extra

SECONDS_TO_ANSWER = 5
# Ray reads these on import.
_DEFAULTS = {"RAY_BACKEND_LOG_LEVEL": "fatal"}
_JOINING_DEFAULTS = {
    "RAY_NUM_REDIS_GET_RETRIES": "1",  # twenty tries at a port that is not Ray's take minutes
    "RAY_py_gcs_connect_timeout_s": str(SECONDS_TO_ANSWER),
}
# Despite its name, this is the switch on every system for listening on loopback alone.
_LOCAL_DEFAULTS = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def check_address(address: str) -> None:
    """Refuse an address that is malformed, or at which nothing listens."""
    check_extra("--cluster", "cluster", "ray", "pyarrow")
    if address in ("local", "auto"):
        return
    try:
        parts = urlsplit(f"//{address}")
        if parts.path or not parts.hostname or not parts.port:
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), SECONDS_TO_ANSWER).close()
    except ValueError:
        raise FewsightError(
            f"--cluster takes local, auto, or the head's HOST:PORT such as 10.0.0.1:6379, not '{address}'."
        ) from None
    except OSError as error:
        raise FewsightError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from error


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Connect to the cluster for the length of the block. A local one starts and ends with it."""
    for name, value in (_DEFAULTS | (_LOCAL_DEFAULTS if address == "local" else _JOINING_DEFAULTS)).items():
        os.environ.setdefault(name, value)
    import ray
    import ray.data

    _keep_logs_off_the_terminal()
    # Ray prints the news of a worker's death on standard output, among the rows, and has no switch for it.
    with patch("ray._private.worker.print_to_stdstream", _do_nothing):
        try:
            _join(address)
            with _threads_awaited():
                yield
        finally:
            ray.shutdown()


def node_types() -> list[dict[str, float]]:
    """Return the resources of each kind of machine that the connected cluster's autoscaler may add."""
    from ray._private.state import state  # Ray Data reads the same, and there is no public name for it

    config = state.get_cluster_config()
    return [dict(group.resources) for group in config.node_group_configs if group.max_count] if config else []


@contextmanager
def _threads_awaited() -> Iterator[None]:
    """Wait for the threads that the block started. A call to Ray after its shutdown ends the process."""
    earlier = set(threading.enumerate())
    try:
        yield
    finally:
        deadline = time.monotonic() + SECONDS_TO_ANSWER
        for thread in set(threading.enumerate()) - earlier:
            with suppress(AssertionError, RuntimeError):  # one that Python did not start cannot be joined
                thread.join(max(0, deadline - time.monotonic()))


def _join(address: str) -> None:
    import ray

    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        # With the dashboard and usage statistics both off, Ray still starts the dashboard's process, which
        # then asks the cloud providers' metadata addresses where it is running.
        with patch("ray._private.node.Node.start_api_server", _do_nothing), _standard_error_muted():
            ray.init(address, include_dashboard=False, log_to_driver=False, configure_logging=False)
    except Exception as error:  # Ray raises many kinds, plain Exception among them
        raise FewsightError(f"Cannot use the Ray cluster at '{address}': {cause_of(error)}") from error
    finally:
        signal.signal(signal.SIGTERM, on_termination)  # Ray puts in its own


def cause_of(error: Exception) -> str:
    """Reduce one of Ray's errors to a line. Its message may hold a traceback, which ends with the cause."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1] if "Traceback" in str(error) else " ".join(lines)


def _keep_logs_off_the_terminal() -> None:
    """Silence Ray's loggers and progress bars. Ray Data's log file still gets everything."""
    from ray.data import DataContext

    DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray").setLevel(logging.CRITICAL)
    for handler in logging.getLogger("ray.data").handlers:
        if isinstance(handler, logging.StreamHandler):
            handler.setLevel(logging.CRITICAL)


@contextmanager
def _standard_error_muted() -> Iterator[None]:
    """Discard standard error. Until it is connected, Ray's C++ half writes there at any log level."""
    original = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def _do_nothing(*_: object, **__: object) -> None:
    pass
