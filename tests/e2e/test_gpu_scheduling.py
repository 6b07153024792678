"""A job for a GPU instance finds its node. The GPUs are only a number in the node's status, so it never trains."""

import json

import pytest
import yaml
from support.cluster import wait_for

from e2e.jobs import Job, tiny_job

pytestmark = pytest.mark.cluster

GPU = "nvidia.com/gpu"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"


@pytest.fixture
def make_gpu_node(cluster):
    """Dresses the last node as a g5.12xlarge until the test ends, and returns its name."""
    node = cluster.get("nodes")["items"][-1]
    name, label = node["metadata"]["name"], node["metadata"]["labels"].get(INSTANCE_TYPE)
    if node["status"]["capacity"].get(GPU, "0") != "0":
        pytest.skip(f"{name} has GPUs of its own")

    def patch(changes, *options):
        cluster.kubectl("patch", "node", name, "--type=merge", f"--patch={json.dumps(changes)}", *options)

    def dress(instance_type, taints, gpus):
        patch({"metadata": {"labels": {INSTANCE_TYPE: instance_type}}, "spec": {"taints": taints}})
        patch({"status": {"capacity": {GPU: gpus}, "allocatable": {GPU: gpus}}}, "--subresource=status")
        return name

    yield lambda: dress("g5.12xlarge", [{"key": GPU, "value": "present", "effect": "NoSchedule"}], "4")
    dress(label, node["spec"].get("taints"), None)


@pytest.fixture
def manifest(reference_job, tmp_path):
    own = tiny_job("four-gpus", 1, instanceCount=1, instanceType="ml.g5.12xlarge")
    (tmp_path / "job.yaml").write_text(json.dumps(own))
    return reference_job("distilbert-wnli.yaml") or tmp_path / "job.yaml"


def test_a_job_waits_for_a_tainted_gpu_node_and_is_scheduled_there(
    make_gpu_node, manifest, privileged_namespace, cluster, shared, bin_dir, tmp_path
):
    job = Job(privileged_namespace, yaml.safe_load(manifest.read_text())["metadata"]["name"])
    arguments = [manifest, f"--set=inputs[0]={json.dumps({'name': 'data', 'path': str(shared / 'data')})}"]
    command = [bin_dir / "muster", "run", *arguments, f"--namespace={privileged_namespace.name}"]

    log = tmp_path / "muster.log"
    with cluster.background(*command, log=log) as muster:
        wait_for("the reason", lambda: muster.poll() is not None or "nodes are available" in log.read_text())
        assert muster.poll() is None, log.read_text()
    assert "Unschedulable" in [condition["reason"] for condition in job.status()["conditions"]]

    node = make_gpu_node()
    assert wait_for("a node", lambda: job.pods()[0]["spec"].get("nodeName")) == node

    (pod,) = job.pods()
    (trainer,) = pod["spec"]["containers"]
    assert trainer["resources"]["limits"][GPU] == "4"
    assert "muster-runtime-cuda:" in trainer["image"]
    assert job.status()["resolved"]["processesPerInstance"] == 4

    objects = yaml.safe_load_all(cluster.run(bin_dir / "muster", "render", *arguments).stdout)
    (rendered,) = (found["spec"] for found in objects if found["kind"] == "Pod")
    assert rendered["nodeSelector"] == pod["spec"]["nodeSelector"] == {INSTANCE_TYPE: "g5.12xlarge"}
    assert str(rendered["containers"][0]["resources"]["limits"][GPU]) == "4"
