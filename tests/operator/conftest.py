"""The chart on a real API server, and muster-operator outside it with only the chart's permissions."""

import itertools
import json
import subprocess
from pathlib import Path

import pytest
import yaml
from support.api_server import PROGRAMS, free_ports
from support.jobs import JOB, assert_sound, eventually

CHART = Path(__file__).resolve().parents[2] / "charts" / "muster"
NAMESPACES = (f"operator-{number}" for number in itertools.count())


class Operator:
    def __init__(self, command, log):
        self.command, self.log = command, log
        self.process = None

    def start(self, *flags):
        with self.log.open("a") as log:
            self.process = subprocess.Popen([*self.command, *flags], stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Namespace:
    def __init__(self, server):
        self.server, self.name = server, next(NAMESPACES)
        server.kubectl("create", "namespace", self.name)

    def kubectl(self, *arguments, **options):
        return self.server.kubectl(f"--namespace={self.name}", *arguments, **options)

    def apply(self, *manifests, check=True):
        return self.kubectl("apply", "--filename=-", stdin="\n".join(map(json.dumps, manifests)), check=check)

    def patch(self, name, patch, *flags, check=True):
        return self.kubectl("patch", name, "--type=merge", f"--patch={json.dumps(patch)}", *flags, check=check)

    def get(self, *arguments):
        return self.server.get(f"--namespace={self.name}", *arguments)

    def pods(self, count):
        eventually(lambda: len(self.get("pods")["items"]) >= count)
        return self.get("pods")["items"]

    def status(self, condition):
        """The status of the job named "job", once the condition holds for it."""

        def ready():
            status = self.get("tj/job").get("status")
            return status if status and condition(status) else None

        return eventually(ready)


@pytest.fixture(scope="session")
def operator(api_server, bin_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("operator")
    [port] = free_ports(1)
    rendered = subprocess.check_output([PROGRAMS / "helm", "template", "muster", CHART, "--namespace=muster"])
    objects = {item["kind"]: item for item in yaml.safe_load_all(rendered) if item}
    objects["ValidatingWebhookConfiguration"]["webhooks"][0]["clientConfig"] = {
        "url": f"https://127.0.0.1:{port}/validate"
    }
    (folder / "values.yaml").write_text(objects["ConfigMap"]["data"]["values.yaml"])
    api_server.kubectl("create", "namespace", "muster")
    api_server.kubectl("label", "namespace", "muster", "pod-security.kubernetes.io/warn=restricted")
    assert api_server.apply({"apiVersion": "v1", "kind": "List", "items": list(objects.values())}).stderr == ""
    api_server.kubectl("wait", "--for=condition=Established", "crd/trainingjobs.muster.dev")
    token = api_server.kubectl("create", "token", "muster-operator", "--namespace=muster").stdout.strip()

    flags = {
        "kubeconfig": api_server.write_kubeconfig(folder / "kubeconfig", {"token": token}, "muster"),
        "values": folder / "values.yaml",
        "webhook-configuration": "muster",
        "webhook-host": "127.0.0.1",
        "webhook-address": "127.0.0.1",
        "webhook-port": port,
    }
    command = [bin_dir / "muster-operator", *(f"--{name}={value}" for name, value in flags.items())]
    running = Operator(command, folder / "operator.log")
    running.start()
    try:
        yield running
        running.process.terminate()
        assert running.process.wait(60) == 0, running.log.read_text()
        assert_sound(running.log.read_text())
    finally:
        running.kill()


@pytest.fixture
def namespace(api_server, operator):
    made = Namespace(api_server)
    eventually(
        lambda: made.kubectl("create", "--dry-run=server", "--filename=-", stdin=JOB, check=False).returncode == 0
    )
    return made
