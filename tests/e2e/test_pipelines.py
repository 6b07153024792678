"""BERT-large's pre-training job under mpirun, with a smaller model, and the collectives' cases."""

import json

import pytest
import yaml
from support.cluster import ROOT
from trainer.harness import write_corpus

from e2e.images import RUNTIME
from e2e.jobs import MODEL, Job, trainer_template, training_job

pytestmark = pytest.mark.cluster


@pytest.fixture
def manifest(reference_job, tmp_path):
    if found := reference_job("bert-large-pipeline.yaml"):
        return found
    jobs = yaml.safe_load((ROOT / "examples/nightly.yaml").read_text())["items"]
    [job] = [job for job in jobs if job["metadata"]["name"] == "pipeline-2x2"]
    (tmp_path / "job.json").write_text(json.dumps(job))
    return tmp_path / "job.json"


def test_both_layouts_run_under_mpirun_on_two_pods(manifest, namespace, cluster, shared, bin_dir, tmp_path):
    write_corpus(shared / "data/corpus.txt")
    small = {
        "instanceType": None,
        "instanceCount": 2,
        "distribution.mpi.processesPerHost": 2,
        "distribution.backend": "gloo",
        "inputs[0]": {"name": "data", "persistentVolumeClaim": "data"},
        "hyperparameters.config_name": MODEL,
        "hyperparameters.config_overrides": "num_hidden_layers=4,hidden_size=24,intermediate_size=24",
        "hyperparameters.train_file": "corpus.txt",
        "hyperparameters.validation_file": None,
        "hyperparameters.per_device_train_batch_size": 2,
    }
    job, losses = Job(namespace, yaml.safe_load(manifest.read_text())["metadata"]["name"]), []
    for replicas, stages, cuts in ((2, 2, [2]), (1, 4, [1, 2, 3])):
        layout = {
            "distribution.dataParallelSize": replicas,
            "distribution.pipelineParallelSize": stages,
            "hyperparameters.pipeline_cuts": cuts,
            "hyperparameters.gradient_accumulation_steps": 8 // replicas,
        }
        command = [bin_dir / "muster", "run", "--again", manifest, f"--namespace={namespace.name}"]
        command += [f"--set={path}={json.dumps(value)}" for path, value in (small | layout).items()]
        log = tmp_path / f"{stages}.log"
        with cluster.background(*command, log=log) as muster:
            assert muster.wait(timeout=300) == 0, log.read_text()
        assert f"cut before the layers {cuts}" in job.final_logs()
        losses.append(job.status()["metrics"]["train_loss"])
    assert losses[0] == pytest.approx(losses[1], abs=1e-3)


@pytest.mark.usefixtures("local_cluster")
def test_the_runtime_image_checks_the_collectives(namespace):
    manifest = training_job(
        "collectives",
        instanceCount=2,
        image=RUNTIME,
        command=["muster-check-collectives"],
        distribution={"torchDistributed": {"enabled": True}},
        podTemplate=trainer_template(securityContext={"runAsNonRoot": True}),
    )
    assert namespace.start(manifest).await_end()["phase"] == "Succeeded"
