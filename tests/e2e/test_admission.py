"""What the installed webhook says to kubectl."""

import pytest

from e2e.jobs import tiny_job

pytestmark = pytest.mark.cluster


def test_a_job_with_three_faults_is_refused_with_all_three(namespace):
    job = tiny_job("wrong", steps=1, instanceCount=0, instanceType="ml.g5.12xlarg")
    job["spec"]["hyperparameters"]["learning_rat"] = 1e-4

    result = namespace.apply(job, check=False)

    assert result.returncode != 0
    for field in ("spec.instanceCount", "spec.instanceType", "spec.hyperparameters.learning_rat"):
        assert field in result.stderr
    assert "g5.12xlarge" in result.stderr
    assert "learning_rate" in result.stderr
    assert namespace.get("trainingjobs")["items"] == []


def test_warnings_reach_kubectl(namespace):
    result = namespace.kubectl("apply", "--dry-run=server", "--filename=-", stdin=tiny_job("no-output", steps=1))

    assert "Warning: spec.output" in result.stderr
