"""`muster-agent run` and torchrun, on nodes that are processes of this machine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.api_server import free_ports
from support.jobs import WORKER, eventually, finish


class Launcher:
    def __init__(self, command, folder):
        self.command = command
        self.folder = folder
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "GLOO_SOCKET_IFNAME": "lo",
            "TMPDIR": str(folder),
            "MUSTER_TOKEN": "secret",
        }
        self.started = []
        (folder / "worker.py").write_text(WORKER.format(python=sys.executable))

    def start(self, *arguments, script="", prefix=(), **variables):
        """`script` is what worker.py runs. A variable that is None is left out."""
        environment = self.environment | {"SCRIPT": script} | variables
        process = subprocess.Popen(
            [*prefix, *self.command, *map(str, arguments)],
            cwd=self.folder,
            env={name: str(value) for name, value in environment.items() if value is not None},
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        self.started.append(process)
        return process

    def __call__(self, *arguments, **options):
        return finish(self.start(*arguments, **options))

    def start_nodes(self, count, *arguments, **options):
        [port] = free_ports(1)
        meeting = (f"--nnodes={count}", f"--master-port={port}")
        return [self.start(*meeting, f"--node-rank={rank}", *arguments, **options) for rank in range(count)]

    def await_files(self, *names):
        eventually(lambda: all((self.folder / name).exists() for name in names))

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()


def lend_launcher(command, folder):
    folder.mkdir()
    launcher = Launcher(command, folder)
    yield launcher
    launcher.close()


@pytest.fixture
def agent(bin_dir, tmp_path):
    yield from lend_launcher([bin_dir / "muster-agent", "run"], tmp_path / "agent")


@pytest.fixture
def torchrun(tmp_path):
    yield from lend_launcher([Path(sys.executable).with_name("torchrun")], tmp_path / "torchrun")
