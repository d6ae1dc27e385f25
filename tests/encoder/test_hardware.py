"""Devices that are chosen or refused, from what torch and OpenVINO report of them."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fewsight import FewsightError, FewsightWarning
from fewsight.encoder import choose_hardware, compiled, hardware
from fewsight.encoder.eager import EagerRuntime

PASCAL, TURING, ADA, FUTURE = (6, 1), (7, 5), (8, 9), (13, 0)


@pytest.fixture
def install(monkeypatch):
    """Make torch report cards with these compute capabilities."""

    def install(*cards):
        def capability(device=None):
            return cards[torch.device(device or "cuda").index or 0]

        reports = {
            "is_available": lambda: True,
            "device_count": lambda: len(cards),
            "current_device": lambda: 0,
            "get_arch_list": lambda: ["sm_75", "sm_80", "sm_86", "sm_90", "sm_120", "compute_120"],
            "get_device_capability": capability,
            "get_device_properties": lambda _: SimpleNamespace(major=cards[0][0]),
            "get_device_name": lambda _: "Card",
        }
        for name, report in reports.items():
            monkeypatch.setattr(torch.cuda, name, report)
        monkeypatch.setattr(hardware, "_has_gpu_driver", lambda: True)

    return install


def test_a_card_without_kernels_gives_way_to_the_cpu_or_is_refused_by_name(install):
    install(PASCAL)
    with pytest.warns(FewsightWarning, match=r"no kernels.*6\.1.*CPU is used"):
        assert choose_hardware().device == "cpu"
    with pytest.raises(FewsightError, match="no kernels"):
        choose_hardware("cuda")


@pytest.mark.parametrize(
    ("cards", "chosen"), [([PASCAL, ADA], "cuda:1"), ([ADA], "cuda"), ([FUTURE], "cuda")]
)
def test_the_first_card_with_kernels_is_chosen(install, cards, chosen):
    install(*cards)
    assert choose_hardware().device == chosen


@pytest.mark.parametrize(("cards", "precision"), [([TURING, ADA], "bfloat16"), ([ADA, TURING], "float32")])
def test_bfloat16_is_asked_of_the_named_card(install, cards, precision):
    install(*cards)
    assert choose_hardware("cuda:1").precision == precision


@pytest.mark.parametrize(("preferred", "precision"), [("f32", "float32"), ("bf16", "bfloat16")])
def test_a_cpu_that_only_converts_bfloat16_computes_in_float32(monkeypatch, preferred, precision):
    reports = {
        "OPTIMIZATION_CAPABILITIES": ["BF16", "FP32", "INT8"],
        "INFERENCE_PRECISION_HINT": getattr(compiled.ov.Type, preferred),
    }
    monkeypatch.setattr(
        compiled, "_core", lambda: SimpleNamespace(get_property=lambda _, name: reports[name])
    )
    assert choose_hardware("cpu").precision == precision


def test_torch_encodes_within_the_thread_limit_and_gets_its_threads_back(monkeypatch, request):
    class CountThreads(torch.nn.Module):
        def forward(self, pixels):
            return [torch.full((len(pixels), 1), torch.get_num_threads())]

    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)
    monkeypatch.setenv("FEWSIGHT_THREADS", "2")
    runtime = EagerRuntime(CountThreads(), hardware.Hardware("cpu", "float32", "torch"))
    ((threads,),) = runtime.run([np.zeros((8, 8, 3), np.uint8)])
    assert (threads.item(), torch.get_num_threads()) == (2, 3)
