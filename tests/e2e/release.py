"""The chart, installed in a cluster."""

from support.cluster import ROOT, WAIT_SECONDS

NAMESPACE = "muster-test-system"


class Release:
    def __init__(self, cluster, values):
        self.cluster = cluster
        self.values = values

    def helm(self, *arguments, **options):
        waiting = ("--wait", f"--timeout={WAIT_SECONDS}s")
        return self.cluster.run("helm", *arguments, f"--namespace={NAMESPACE}", *waiting, **options)

    def install(self):
        self.helm("install", "muster", ROOT / "charts/muster", "--values=-", stdin=self.values)

    def upgrade(self, **changes):
        self.helm("upgrade", "muster", ROOT / "charts/muster", "--values=-", stdin={**self.values, **changes})

    def uninstall(self):
        self.helm("uninstall", "muster")

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl(f"--namespace={NAMESPACE}", *arguments, **options)

    def operators(self):
        """The names of the operator's pods."""
        return self.kubectl("get", "pods", "--output=name").stdout.split()

    def await_operator(self):
        self.kubectl("rollout", "status", "deployment/muster-operator", f"--timeout={WAIT_SECONDS}s")
