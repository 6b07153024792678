"""The collectives' cases over NCCL. scripts/gpu-checks.sh runs these."""

import os

import pytest
import torch
from collectives.ranks import assert_cases_passed, run_all, torch_variables

# `gpu-checks.sh rehearse` puts Gloo and the CPU in their place, to try the checks themselves.
REHEARSAL = os.environ.get("MUSTER_TEST_REHEARSAL") == "1"
BACKEND = "gloo" if REHEARSAL else "nccl"
GPU = {"MUSTER_DEVICE": "cpu" if REHEARSAL else "cuda", "MUSTER_BACKEND": BACKEND, "NCCL_DEBUG": "WARN"}

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not REHEARSAL and not torch.cuda.is_available(), reason="needs an NVIDIA GPU"),
]


def on_one_gpu(size):
    """NCCL refuses two ranks on one GPU unless it takes them for two hosts, which then talk through sockets."""
    network = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1, "NCCL_NVLS_ENABLE": 0, "NCCL_MNNVL_ENABLE": 0}
    variables = torch_variables(size, per_node=1, **GPU, **network)
    return [{**own, "NCCL_HOSTID": f"muster-{rank}"} for rank, own in enumerate(variables)]


@pytest.mark.parametrize("size", [1, 2, 4])
def test_a_gpu_for_each_rank(check, size):
    if not REHEARSAL and torch.cuda.device_count() < size:
        pytest.skip(f"needs {size} GPUs")
    assert_cases_passed(run_all([[check, "--timeout", 60]] * size, torch_variables(size, **GPU)), size, BACKEND)


@pytest.mark.parametrize("size", [2, 4])
def test_several_ranks_on_one_gpu(check, size):
    ended = run_all([[check, "--timeout", 60]] * size, on_one_gpu(size), check=False)
    for rank, each in enumerate(ended):
        print(f"-- rank {rank} exited with {each.returncode}\n{each.stdout}{each.stderr}")
    if any("Duplicate GPU detected" in each.stdout + each.stderr for each in ended):
        pytest.xfail("this NCCL refuses several ranks on one GPU, whatever their NCCL_HOSTID")
    assert [each.returncode for each in ended] == [0] * size
    assert_cases_passed(ended, size, BACKEND, per_node=1)
