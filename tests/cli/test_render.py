"""`muster render`, and through it the pods that the operator creates."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml
from support.jobs import make_job
from support.verdicts import G5

CHART = Path(__file__).resolve().parents[2] / "charts" / "muster"


def render(muster, job, *arguments, values=None):
    if values:
        arguments += ("--values", muster.write(values, "values.yaml"))
    result = muster("render", muster.write(job, "jobs/job.yaml"), *arguments)
    assert result.returncode == 0, result.stderr
    return list(yaml.safe_load_all(result.stdout))


def first_pod(*arguments, **options):
    pod = render(*arguments, **options)[2]["spec"]
    return pod, pod["containers"][0]


def by(key, entries):
    assert len({entry[key] for entry in entries}) == len(entries)
    return {entry[key]: entry for entry in entries}


def agent_config(trainer):
    return json.loads(by("name", trainer["env"])["MUSTER_AGENT_CONFIG"]["value"].replace("$$", "$"))


def test_a_pod_for_each_instance(muster):
    objects = render(muster, make_job(instanceCount=2))
    assert [item["kind"] for item in objects] == ["Secret", "Service", "Pod", "Pod"]
    assert [pod["spec"]["hostname"] for pod in objects[2:]] == ["job-0", "job-1"]
    assert [agent_config(pod["spec"]["containers"][0])["instance"] for pod in objects[2:]] == [0, 1]
    pod = objects[2]["spec"]
    assert pod["subdomain"] == objects[1]["metadata"]["name"]
    assert pod["automountServiceAccountToken"] is False
    assert "topology.kubernetes.io/zone" in json.dumps(pod["affinity"]["podAffinity"])
    assert "tolerations" not in pod and "nodeSelector" not in pod


def test_an_instance_type_gives_gpus_workers_and_a_node(muster):
    pod, trainer = first_pod(muster, make_job(instanceType=G5))
    assert trainer["resources"] == {
        "limits": {"nvidia.com/gpu": 4},
        "requests": {"nvidia.com/gpu": 4, "cpu": "36000m", "memory": "147456Mi"},
    }
    assert agent_config(trainer)["processesPerInstance"] == 4
    assert agent_config(trainer)["backend"] == "nccl"
    assert "/muster-runtime-cuda:" in trainer["image"]
    assert pod["nodeSelector"] == {"node.kubernetes.io/instance-type": "g5.12xlarge"}
    assert pod["tolerations"] == [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]


def test_requests_follow_the_share_of_gpus_and_give_way_to_a_limit(muster):
    limit = {"spec": {"containers": [{"name": "trainer", "resources": {"limits": {"memory": "8Gi"}}}]}}
    _, trainer = first_pod(muster, make_job(instanceType=G5, gpusPerInstance=1, podTemplate=limit))
    assert trainer["resources"]["requests"] == {"nvidia.com/gpu": 1, "cpu": "9000m"}


def test_a_v100_gets_cuda_12(muster):
    assert "-cuda12:" in first_pod(muster, make_job(instanceType="ml.p3.2xlarge"))[1]["image"]


def test_volumes(muster):
    inputs = [
        {"name": "data", "persistentVolumeClaim": "results"},
        {"name": "Extra_1", "configMap": "words"},
        {"name": "near", "path": "../near"},
    ]
    pod, trainer = first_pod(muster, make_job(inputs=inputs, sharedMemory="2Gi"))
    volumes = by("name", pod["volumes"])
    mounts = by("mountPath", trainer["volumeMounts"])

    def volume_at(path):
        return volumes[mounts[path]["name"]]

    assert volume_at("/dev/shm")["emptyDir"] == {"medium": "Memory", "sizeLimit": "2Gi"}
    assert volume_at("/opt/ml/input/data/Extra_1")["configMap"] == {"name": "words"}
    assert volume_at("/opt/ml/input/data/near")["hostPath"]["path"] == str(muster.folder / "near")
    output = Path(agent_config(trainer)["outputFolder"])
    assert output.name == "job"
    assert volume_at(str(output.parent)) is volume_at("/opt/ml/input/data/data")
    assert volume_at(str(output.parent))["persistentVolumeClaim"] == {"claimName": "results", "readOnly": False}
    assert mounts["/opt/ml/input/data/data"]["readOnly"]


def test_the_job_lies_over_the_cluster_and_that_over_the_defaults(muster):
    def template(owner, **pod):
        env = [{"name": "WHO", "value": owner}, {"name": owner.upper(), "value": "1"}]
        return {"spec": {"tolerations": [{"key": owner}], "containers": [{"name": "trainer", "env": env}], **pod}}

    values = {
        "registry": "registry.example.com/ml/",
        "tag": "7",
        "imagePullSecrets": [{"name": "pull"}],
        "instanceTypes": {G5: {"resources": {"vpc.amazonaws.com/efa": 1}, "env": {"FI_PROVIDER": "efa"}}},
        "podTemplate": template("cluster", runtimeClassName="nvidia"),
    }
    own = template("job", serviceAccountName="trainer", volumes=[{"name": "mine", "hostPath": {"path": "/dev/shm"}}])
    own["spec"]["containers"][0]["volumeMounts"] = [{"name": "mine", "mountPath": "/dev/shm"}]
    own["spec"]["containers"].insert(0, {"name": "sidecar", "image": "busybox"})
    pod, trainer = first_pod(muster, make_job(instanceType=G5, podTemplate=own), values=values)

    env = by("name", trainer["env"])
    assert [env[name]["value"] for name in ("WHO", "CLUSTER", "JOB", "FI_PROVIDER")] == ["job", "1", "1", "efa"]
    assert trainer["image"] == "registry.example.com/ml/muster-runtime-cuda:7"
    assert trainer["resources"]["limits"] == {"nvidia.com/gpu": 4, "vpc.amazonaws.com/efa": 1}
    assert by("mountPath", trainer["volumeMounts"])["/dev/shm"]["name"] == "mine"
    assert [toleration["key"] for toleration in pod["tolerations"]] == ["nvidia.com/gpu", "cluster", "job"]
    assert pod["containers"][1] == {"name": "sidecar", "image": "busybox"}
    assert (pod["runtimeClassName"], pod["imagePullSecrets"]) == ("nvidia", [{"name": "pull"}])
    assert "automountServiceAccountToken" not in pod


def test_a_users_own_shared_memory_is_kept(muster):
    mount = {"name": "mine", "mountPath": "/dev/shm"}
    template = {"containers": [{"name": "trainer", "volumeMounts": [mount]}], "volumes": [{"name": "mine"}]}
    _, trainer = first_pod(muster, make_job(podTemplate={"spec": template}))
    assert by("mountPath", trainer["volumeMounts"])["/dev/shm"] == mount


def test_a_script_gets_the_catalogues_image_and_an_agent_from_the_same_registry(muster):
    values = {"registry": "r.example", "tag": "7", "frameworks": [{"names": ["jax"], "image": "o.example/jax:1"}]}
    for framework, image in ((None, "r.example/muster-python:7"), ({"name": "jax"}, "o.example/jax:1")):
        pod, trainer = first_pod(muster, make_job(command=["go"], framework=framework), values=values)
        assert (trainer["image"], pod["initContainers"][0]["image"]) == (image, "r.example/muster-operator:7")


def test_a_template_may_ask_for_root(muster):
    _, trainer = first_pod(muster, make_job(podTemplate={"spec": {"securityContext": {"runAsUser": 0}}}))
    assert "runAsNonRoot" not in trainer["securityContext"]


def test_the_charts_defaults_are_the_operators(muster):
    job = make_job(instanceType=G5)
    assert render(muster, job, "--values", CHART / "values.yaml") == render(muster, job)
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert muster("--version").stdout.strip() == chart["appVersion"] == chart["version"]


def test_set(muster):
    changes = ["instanceType=null", "inputs[0].path=data", "hyperparameters.fp16=yes", "env[0]={name: A, value: b}"]
    pod, trainer = first_pod(muster, make_job(instanceType=G5), *(f"--set={change}" for change in changes))
    assert "nodeSelector" not in pod
    assert pod["volumes"][-1]["hostPath"]["path"] == str(muster.folder / "jobs" / "data")
    assert agent_config(trainer)["hyperparameters"]["fp16"] is True
    assert {"name": "A", "value": "b"} in trainer["env"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("instanceCount", "expected path=value"),
        ("spec.instanceCount=2", 'leave out "spec."'),
        ("inputs[3].path=/a", "past the end of a list of 1"),
        ("inputs.path=/a", "give an index first"),
    ],
)
def test_a_wrong_set_is_explained(muster, change, words):
    result = muster("render", "--set", change, muster.write(make_job()))
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr


def test_installs_as_a_kubectl_plugin(bin_dir):
    assert "render" in subprocess.check_output([bin_dir / "kubectl-muster", "--help"], text=True)
