"""What is in the images, as a pod sees it."""

import pytest

from e2e.jobs import ENDLESS, tiny_job

pytestmark = pytest.mark.cluster

INSPECT = "id -u; ls /opt/muster/bin | xargs; test -s /etc/ssl/certs/ca-certificates.crt && ! command -v python3"


def test_the_operator_image(release):
    result = release.kubectl("exec", "deployment/muster-operator", "--", "sh", "-c", INSPECT)

    assert result.stdout.splitlines() == ["65532", "muster-operator"]


def test_the_runtime_image(namespace):
    job = namespace.start(tiny_job("inspected", ENDLESS, instanceCount=1))
    job.await_step_after(0)

    pod = job.pods()[0]["metadata"]["name"]
    result = namespace.kubectl("exec", pod, "--", "sh", "-c", f"{INSPECT} && muster-train --version >&2")

    assert result.stdout.splitlines() == ["65532", "muster-agent muster-check-collectives muster-train muster-transfer"]
