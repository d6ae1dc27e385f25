"""How many cores the encoder, the decoders and NumPy may use."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from fewsight.errors import FewsightError

_controller = cache(ThreadpoolController)
_setting = threading.RLock()  # it is process-wide, so two threads must not each restore it


def thread_limit() -> int | None:
    text = os.environ.get("FEWSIGHT_THREADS")
    if text and not (text.isdecimal() and int(text)):
        raise FewsightError(f"FEWSIGHT_THREADS must be a positive whole number, not '{text}'.")
    return int(text) if text else None


@contextmanager
def one_blas_thread(enabled: bool = True) -> Iterator[None]:
    """For small products. OpenBLAS's threads spin while they wait, and so take cores from the encoder."""
    with _setting, _controller().limit(limits=1 if enabled else None, user_api="blas"):
        yield


@contextmanager
def beside_the_encoder() -> Iterator[None]:
    """For scoring while the encoder has every core. torch's threads would wait for each other too."""
    torch = sys.modules.get("torch")
    with one_blas_thread(), ExitStack() as stack:
        if torch:
            stack.callback(torch.set_num_threads, usual := torch.get_num_threads())
            torch.set_num_threads(max(1, usual // 4))
        yield
