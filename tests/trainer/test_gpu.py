"""The GPU against the CPU, which the other tests hold to Transformers. scripts/gpu-checks.sh runs these."""

import os

import pytest
import torch
from pytest import approx
from trainer.harness import MINILM, gradients, relative_error

# `gpu-checks.sh rehearse` puts the CPU in the GPU's place, to try the checks themselves.
REHEARSAL = os.environ.get("MUSTER_TEST_REHEARSAL") == "1"
GPU = {"MUSTER_DEVICE": "cpu" if REHEARSAL else "cuda"}
NCCL = {**GPU, "MUSTER_BACKEND": "gloo" if REHEARSAL else "nccl"}

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not REHEARSAL and not torch.cuda.is_available(), reason="needs an NVIDIA GPU"),
]


def flags_of(precision):
    if precision == "bf16" and not REHEARSAL and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("bf16 needs an Ampere or later GPU")
    return {} if precision == "fp32" else {precision: True}


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.05), ("fp16", 0.01)])
def test_parity_with_the_cpu(launcher, precision_job, kind, precision, tolerance):
    exact = precision_job(kind)
    options = {**exact, **flags_of(precision)}
    found, expected = launcher.probe(options, **GPU), launcher.probe(exact)
    torch.testing.assert_close(found["logits"], expected["logits"], atol=tolerance * 2, rtol=0)
    assert relative_error(gradients(found), gradients(expected)) < tolerance * 2

    found, expected = launcher.run(options, **GPU), launcher.run(exact)
    assert REHEARSAL or "GPU 0" in found.ranks[0].stderr
    assert found.logged("loss") == approx(expected.logged("loss"), abs=tolerance)
    assert found.results["eval_loss"] == approx(expected.results["eval_loss"], abs=tolerance)


@pytest.mark.parametrize("ranks", [1, 2])
def test_nccl_all_reduce(launcher, tiny_job, ranks):
    if not REHEARSAL and torch.cuda.device_count() < ranks:
        pytest.skip(f"needs {ranks} GPUs")
    found = launcher.run(tiny_job(per_device_train_batch_size=12 // ranks), ranks, NCCL_DEBUG="INFO", **NCCL)
    assert REHEARSAL or "Init COMPLETE" in found.ranks[0].stdout
    expected = launcher.run(tiny_job())
    assert found.logged("loss") == approx(expected.logged("loss"), abs=1e-4)
    assert relative_error(found.weights, expected.weights) < 1e-4


def test_two_ranks_share_one_gpu_over_gloo(launcher, tiny_job):
    found = launcher.run(tiny_job(per_device_train_batch_size=6), 2, LOCAL_RANK="0", MUSTER_BACKEND="gloo", **GPU)
    assert found.logged("loss") == approx(launcher.run(tiny_job()).logged("loss"), abs=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_mrpc_training(launcher, data_dir, precision):
    options = {
        "model_name_or_path": os.environ.get("MUSTER_TEST_MINILM", MINILM),
        "task_name": "mrpc",
        "data_dir": data_dir / "mrpc",
        "do_train": True,
        "do_eval": True,
        "per_device_train_batch_size": 32,
        "learning_rate": 1e-4,
        "num_train_epochs": 2,
        **flags_of(precision),
    }
    results = launcher.run(options, ranks=1, **NCCL).results
    print(precision, results)
    # Always answering "equivalent" scores 0.684 and 0.812.
    assert results["eval_accuracy"] >= 0.80
    assert results["eval_f1"] >= 0.85
