"""What goes wrong for people under other training operators."""

import pytest
from support.cluster import wait_for

from e2e.images import BUSYBOX
from e2e.jobs import RESTRICTED, shell_job

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("local_cluster")]


def test_the_longest_name_runs_on_eleven_pods_that_find_each_other_without_dns(namespace):
    script = "grep -q 'algo-11$' /etc/hosts && hostname && nc algo-1 7781 </dev/null"
    job = namespace.start(shell_job("a" * 58, script, instanceCount=11))

    status = job.await_end()
    assert (status["phase"], status.get("restarts", 0)) == ("Succeeded", 0)
    assert f"[rank 10] {job.name}-10\n" in job.final_logs()


def test_a_sidecar_that_never_exits_is_stopped(namespace):
    manifest = shell_job("sidecar", "true")
    pod = manifest["spec"]["podTemplate"]["spec"]
    pod["terminationGracePeriodSeconds"] = 1
    pod["containers"].append({"name": "proxy", "image": BUSYBOX, "securityContext": RESTRICTED})
    job = namespace.start(manifest)

    assert job.await_end()["phase"] == "Succeeded"
    job.await_idle_pods()
    assert job.status()["phase"] == "Succeeded"


def test_shared_memory_is_large_and_counts_follow_the_cpu_limit(namespace):
    script = """dd if=/dev/zero of=/dev/shm/tensor bs=1M count=256 && echo threads $OMP_NUM_THREADS of $SM_NUM_CPUS
        /opt/muster-agent/bin/muster-agent run --nproc-per-node cpu --no-python sh -c 'echo world $WORLD_SIZE'"""
    job = namespace.start(shell_job("limits", script))

    assert job.await_end()["phase"] == "Succeeded"
    assert "threads 1 of 1\n" in job.final_logs() and "world 1\n" in job.final_logs()


def test_slow_saves_complete_after_a_stop_and_after_the_other_ranks_have_ended(namespace, shared):
    # Longer than any wait of Muster's own, and than torchrun's 30 s.
    save = "sleep 45; touch /opt/ml/checkpoints/$RANK"
    both = {"instanceCount": 2, "output": {"persistentVolumeClaim": "results"}}
    stopped = shell_job("stopped", f"trap '{save}; exit' TERM; touch /opt/ml/model/$RANK; sleep 600 & wait", **both)
    stopped["spec"]["podTemplate"]["spec"]["terminationGracePeriodSeconds"] = 90
    stopped, last = (
        namespace.start(stopped),
        namespace.start(shell_job("last", f"[ $RANK = 0 ] || {{ {save}; }}", **both)),
    )
    wait_for("the workers", lambda: len(list(shared.glob("results/stopped/model/*"))) == 2)
    namespace.kubectl("delete", "trainingjob", "stopped", "--wait=false")

    assert last.await_end()["phase"] == "Succeeded"
    assert (shared / "results/last/checkpoints/1").exists()
    wait_for("the pods to go", lambda: not stopped.pods())
    assert sorted(file.name for file in (shared / "results/stopped/checkpoints").iterdir()) == ["0", "1"]
