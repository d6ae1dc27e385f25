"""Run one-off work that needs torch in a child process, so that its memory is given back afterwards."""

import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable
from typing import TypeVar

from fewsight.errors import FewsightError, warn

T = TypeVar("T")

# Not multiprocessing, whose child would run the user's script again.
_START = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from fewsight.encoder.child_process import _serve
_serve()
"""


def in_child_process(work: Callable[[], T]) -> T:
    """Call `work` in a new Python process, and return its result or raise its FewsightError.

    Its warnings are issued here, so that they obey the caller's filters.

    It is called here if torch is already imported, as a child would then save little. It is also called
    here if the child fails in any other way, so it must be safe to repeat.
    """
    if "torch" in sys.modules or getattr(sys, "frozen", False):
        return work()
    import cloudpickle  # readouts are often lambdas

    try:
        request = pickle.dumps(sys.path) + cloudpickle.dumps(work)
        done = subprocess.run(
            [sys.executable, "-P", "-c", _START], input=request, stdout=subprocess.PIPE, check=True
        )
        result, messages = pickle.loads(done.stdout)
    except (OSError, TypeError, EOFError, pickle.PickleError, subprocess.CalledProcessError):
        return work()
    for message in messages:
        warn(message)
    if isinstance(result, FewsightError):
        raise result
    return result


def _serve() -> None:
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not mix with the answer
    try:
        with warnings.catch_warnings(record=True) as caught:
            result = pickle.load(sys.stdin.buffer)()
    except FewsightError as error:
        result = error
    except (Exception, KeyboardInterrupt):  # the parent meets it too, and reports it
        sys.exit(1)
    with answer:
        pickle.dump((result, [str(warning.message) for warning in caught]), answer)
    sys.stderr.flush()
    os._exit(0)  # unloading torch takes a second
