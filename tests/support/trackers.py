"""The real TensorBoard and a real MLflow server on loopback, from .deps/trackers."""

import json
import os
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pytest
from support.api_server import free_ports

TRACKERS = Path(__file__).resolve().parents[2] / ".deps" / "trackers"
PYTHON = TRACKERS / "bin" / "python"
PATIENCE_SECONDS = 240

# Reloads on each line of its input, as a TensorBoard that follows the folder does.
READER = """
import json, sys
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.util.tensor_util import make_ndarray

readers = {}
for line in sys.stdin:
    folder, fresh = json.loads(line)
    if fresh:
        readers[folder] = EventMultiplexer(size_guidance={"tensors": 0})
    reader = readers[folder].AddRunsFromDirectory(folder).Reload()
    point = lambda event: [event.step, make_ndarray(event.tensor_proto).item(), event.wall_time]
    runs = {run: {tag: list(map(point, reader.Tensors(run, tag))) for tag in tags["tensors"]}
            for run, tags in reader.Runs().items()}
    print(json.dumps(runs, default=bytes.decode), flush=True)
"""


def wait_for(condition):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def fetch(url, body=None):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE_SECONDS) as answer:
        return answer.read()


@contextmanager
def python(folder, arguments, environment=None, **streams):
    if not (TRACKERS / ".installed").exists():
        pytest.skip("TensorBoard and MLflow are not in .deps/trackers; `scripts/setup.sh trackers` puts them there")
    # No proxy or keys of the machine's may reach it.
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder), **(environment or {})}
    with subprocess.Popen([PYTHON, *arguments], cwd=folder, env=environment, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def server(folder, arguments, environment=None):
    """Gives the address of a program that takes --host and --port, once it answers."""
    (port,) = free_ports(1)
    url, log_file = f"http://127.0.0.1:{port}", folder / "server.log"
    arguments = [*arguments, "--host=127.0.0.1", f"--port={port}"]
    with log_file.open("w") as log, python(folder, arguments, environment, stdout=log, stderr=log) as process:

        def answers():
            assert process.poll() is None, log_file.read_text()[-4000:]
            try:
                fetch(url + "/health")
            except OSError as error:
                return isinstance(error, urllib.error.HTTPError)
            return True

        wait_for(answers)
        yield url


class Mlflow:
    """`url` is for MLFLOW_TRACKING_URI. Tests share the server, so each keeps to an experiment of its own."""

    def __init__(self, url):
        self.url = url

    def get(self, endpoint, **query):
        return json.loads(fetch(f"{self.url}/api/2.0/mlflow/{endpoint}?{urlencode(query)}"))

    def post(self, endpoint, **body):
        return json.loads(fetch(f"{self.url}/api/2.0/mlflow/{endpoint}", body))

    def runs(self, experiment_name):
        """Oldest first: each run's `info`, with its `params`, `tags` and latest `metrics` as dictionaries."""
        experiments = self.post("experiments/search", max_results=1000)["experiments"]
        ids = [experiment["experiment_id"] for experiment in experiments if experiment["name"] == experiment_name]
        found = self.post("runs/search", experiment_ids=ids, order_by=["start_time ASC"]) if ids else {}
        return [
            run["info"]
            | {
                kind: {item["key"]: item.get("value", "") for item in run["data"].get(kind, [])}
                for kind in ("params", "tags", "metrics")
            }
            for run in found.get("runs", [])
        ]

    def history(self, run, key):
        """(step, value) pairs, by step and then by time."""
        found = self.get("metrics/get-history", run_id=run["run_id"], metric_key=key, max_results=25000)
        points = sorted(found.get("metrics", []), key=lambda point: (point["step"], point["timestamp"]))
        return [(point["step"], float(point["value"])) for point in points]


class TensorBoard:
    def __init__(self, process):
        self._process = process

    def events(self, folder, follow=False):
        """{run: {tag: [[step, value, wall time], ...]}}. With `follow`, the folder's last reader goes on."""
        print(json.dumps([str(folder), not follow]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def series(self, folder, tag, follow=False):
        """The (step, value) pairs of the folder's only run."""
        (run,) = self.events(folder, follow).values()
        return [(step, value) for step, value, _ in run.get(tag, [])]


@pytest.fixture(scope="session")
def mlflow(tmp_path_factory):
    """The application that `mlflow server` gives its workers, on SQLite. That command would load MLflow twice."""
    folder = tmp_path_factory.mktemp("mlflow")
    environment = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
        "_MLFLOW_SERVER_FILE_STORE": f"sqlite:///{folder}/mlflow.db",
        "_MLFLOW_SERVER_ARTIFACT_ROOT": str(folder / "artifacts"),
    }
    with server(folder, ["-m", "flask", "--app=mlflow.server:app", "run"], environment) as url:
        tracker = Mlflow(url)
        tracker.get("experiments/get", experiment_id="0")  # The first request makes the tables.
        yield tracker


@pytest.fixture(scope="session")
def tensorboard(tmp_path_factory):
    """TensorBoard's reader in Python."""
    folder = tmp_path_factory.mktemp("tensorboard")
    with python(folder, ["-c", READER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield TensorBoard(process)
