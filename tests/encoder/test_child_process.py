"""What happens in a child process reaches the user as if it had happened in the parent."""

import subprocess
import sys

SCRIPT = """
import os, warnings
from fewsight.encoder.child_process import in_child_process
from fewsight.encoder.hub import BackboneUnavailable
from fewsight.errors import warn
from fewsight.progress import say

def work():
    say("Downloading")
    warn("careful")
    raise BackboneUnavailable(os.getpid())

with warnings.catch_warnings(record=True) as caught:
    try:
        in_child_process(work)
    except BackboneUnavailable as error:
        print(error.args[0] != os.getpid(), *(f"{one.category.__name__}:{one.message}" for one in caught))
"""


def test_errors_keep_their_type_and_messages_and_warnings_arrive_once():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["True", "FewsightWarning:careful"]
    assert done.stderr.split() == ["Downloading"]
