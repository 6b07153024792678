"""The GPU against the CPU, which the other tests hold to Transformers. scripts/gpu-checks.sh runs these."""

import os

import pytest
import torch
from pytest import approx
from trainer.harness import MINILM, assert_same_training, gradients, relative_error, shaped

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


@pytest.mark.parametrize(("kind", "task"), [("bert", "pretrain"), ("roberta", "mlm")])
def test_lamb_and_the_masked_language_head(launcher, corpus_job, kind, task):
    options = corpus_job(kind, task_name=task, optim="lamb", gradient_checkpointing=True)
    assert_same_training(launcher.run(options, **GPU), launcher.run(options))


@pytest.mark.parametrize(("replicas", "stages"), [(1, 2), (2, 2)])
def test_a_pipeline_over_nccl(launcher, corpus_job, replicas, stages):
    if not REHEARSAL and torch.cuda.device_count() < replicas * stages:
        pytest.skip(f"needs {replicas * stages} GPUs")
    options = corpus_job(optim="lamb")
    assert_same_training(launcher.run(*shaped(options, replicas, stages), **NCCL), launcher.run(options))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_deterministic_run_resumes_bit_for_bit(launcher, corpus_job, precision):
    options = corpus_job(config_overrides=None, full_determinism=True, save_steps=10, **flags_of(precision))
    first = launcher.run(options, **GPU)
    weights = first.weights
    (first.folder / "checkpoint-20/muster_state.json").unlink()
    assert relative_error(launcher.run({**options, "output_dir": first.folder}, **GPU).weights, weights) == 0


def test_the_largest_batch_is_found(launcher, corpus_job):
    if REHEARSAL:
        pytest.skip("it would fill this machine's memory")
    options = corpus_job(config_overrides="intermediate_size=65536,num_hidden_layers=8", find_max_batch_size=True)
    assert 1 < launcher.run(options, **GPU).ranks[0].reports[-1]["metrics"]["max_batch_size"] < 65536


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
