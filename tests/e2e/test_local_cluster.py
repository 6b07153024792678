"""The commands of scripts/cluster.sh that the other tests do not use."""

import pytest

pytestmark = pytest.mark.cluster


def test_a_node_is_added_given_gpus_killed_and_started_again(local_cluster):
    try:
        local_cluster.script("node-start", 3)
        local_cluster.script("fake-gpus", 3, 2)
        assert local_cluster.get("node", "node3")["status"]["allocatable"]["nvidia.com/gpu"] == "2"

        local_cluster.script("node-kill", 3)
        assert "node3 stopped" in local_cluster.script("status").stdout
        assert "node3 is not running" in local_cluster.script("node-run", 3, "true", check=False).stderr

        local_cluster.script("node-start", 3)
        assert local_cluster.script("node-run", 3, "hostname").stdout == "node3\n"
    finally:
        local_cluster.script("node-kill", 3, check=False)
        local_cluster.kubectl("delete", "node", "node3", "--ignore-not-found")


def test_up_refuses_a_folder_that_holds_a_cluster(local_cluster):
    assert "already holds a cluster" in local_cluster.script("up", check=False).stderr
    assert "control-plane running" in local_cluster.script("status").stdout
