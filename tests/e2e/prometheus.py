"""Debian's Prometheus, scraping every pod's port named `metrics`.

Debian builds it without Kubernetes discovery, so the pods are listed for it in a file. It reaches them through the
API server's proxy, because a cluster's pod network need not be routed to this machine.
"""

import json
from contextlib import contextmanager

from support.api_server import free_ports
from support.cluster import ROOT, run, wait_for

PROGRAMS = ROOT / ".deps/debian/usr/bin"


class Prometheus:
    def __init__(self, cluster, port, proxy_port, targets):
        self.cluster = cluster
        self.url = f"http://127.0.0.1:{port}"
        self.proxy = f"127.0.0.1:{proxy_port}"
        self.targets = targets

    def discover(self, pods):
        groups = []
        for pod in pods:
            namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
            ports = [port for container in pod["spec"]["containers"] for port in container.get("ports", [])]
            for number in (port["containerPort"] for port in ports if port.get("name") == "metrics"):
                path = f"/api/v1/namespaces/{namespace}/pods/{name}:{number}/proxy/metrics"
                groups.append({"targets": [self.proxy], "labels": {"__metrics_path__": path, "instance": name}})
        draft = self.targets.with_suffix(".draft")
        draft.write_text(json.dumps(groups))
        draft.replace(self.targets)

    def query(self, expression):
        """Returns a (labels, value) pair for each series."""
        result = self.cluster.run(PROGRAMS / "promtool", "query", "instant", "--format=json", self.url, expression)
        return [(series["metric"], float(series["value"][1])) for series in json.loads(result.stdout)]


@contextmanager
def run_prometheus(cluster, folder):
    run([ROOT / "scripts/setup.sh", "prometheus"])
    port, proxy_port = free_ports(2)
    targets, config, log = folder / "targets.json", folder / "prometheus.yaml", folder / "prometheus.log"
    targets.write_text("[]")
    scrape = {"job_name": "pods", "scrape_interval": "1s", "file_sd_configs": [{"files": [str(targets)]}]}
    config.write_text(json.dumps({"scrape_configs": [scrape]}))
    proxy = ["kubectl", "proxy", f"--port={proxy_port}", "--accept-paths=/proxy/metrics$"]
    server = [PROGRAMS / "prometheus", f"--config.file={config}", f"--storage.tsdb.path={folder / 'data'}"]
    server += [f"--web.listen-address=127.0.0.1:{port}", "--scrape.discovery-reload-interval=1s"]
    with cluster.background(*proxy, log=folder / "proxy.log"), cluster.background(*server, log=log) as process:
        wait_for("Prometheus", lambda: process.poll() is not None or "Server is ready" in log.read_text())
        assert process.poll() is None, log.read_text()
        yield Prometheus(cluster, port, proxy_port, targets)
