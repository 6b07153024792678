"""Jobs outlive the operator's pod and the chart's release."""

from contextlib import contextmanager

import pytest
from support.cluster import wait_for

from e2e.jobs import ENDLESS, tiny_job

pytestmark = pytest.mark.cluster


def test_a_job_runs_on_when_the_operator_is_killed(namespace, release):
    job = namespace.start(tiny_job("orphaned", ENDLESS))
    job.await_step_after(0)
    pods, (operator,) = job.pod_uids(), release.operators()

    release.kubectl("delete", operator, "--now")
    wait_for("another operator", release.operators)
    release.await_operator()

    job.await_step_after(job.step())
    assert job.pod_uids() == pods
    assert job.status()["restarts"] == 0


@contextmanager
def no_operator(release):
    release.kubectl("scale", "deployment/muster-operator", "--replicas=0")
    try:
        wait_for("the operator to go", lambda: not release.operators())
        yield
    finally:
        release.kubectl("scale", "deployment/muster-operator", "--replicas=1")
        release.await_operator()


def test_a_job_that_ends_without_an_operator_keeps_its_result(namespace, release):
    job = namespace.start(tiny_job("unwatched", steps=600))
    job.await_step_after(0)
    pods = job.pod_uids()

    with no_operator(release):
        job.await_idle_pods()
        assert job.status()["phase"] == "Running"

    status = job.await_end()
    assert (status["phase"], status["progress"]["step"]) == ("Succeeded", 600)
    assert "eval_accuracy" in status["metrics"]
    assert job.pod_uids() == pods


def test_upgrading_and_uninstalling_the_chart_keep_jobs(namespace, release):
    job = namespace.start(tiny_job("survivor", ENDLESS))
    job.await_step_after(0)
    pods, (operator,) = job.pod_uids(), release.operators()

    # Pods made with these settings could not start.
    release.upgrade(images={"cpu": "another-runtime"})
    try:
        wait_for("the first operator to go", lambda: operator not in release.operators())
        job.await_step_after(job.step())
        assert job.pod_uids() == pods
    finally:
        release.uninstall()
        release.install()

    job.await_step_after(job.step())
    assert job.pod_uids() == pods
