"""Launch time and memory of `muster-agent run` beside torchrun, and how its rendezvous scales."""

import argparse
import os
import resource
import secrets
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

BUILD = Path(__file__).resolve().parent.parent / "build"
AGENT = [str(BUILD / "bin/muster-agent"), "run"]
TORCHRUN = [str(Path(sys.executable).with_name("torchrun"))]
# No Python starts in the worker, so the time is the launcher's alone. It stays until its input ends.
WORKER = ["--no-python", "sh", "-c", "echo; exec cat"]
ENVIRONMENT = os.environ | {"MUSTER_TOKEN": secrets.token_hex(16), "OMP_NUM_THREADS": "1"}
SIZES = [128, 256, 512, 1024]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def start_node(launcher: list[str], nodes: int, rank: int, port: int) -> subprocess.Popen[bytes]:
    # The static rendezvous is torchrun's quickest.
    command = [*launcher, f"--nnodes={nodes}", f"--node-rank={rank}", f"--master-port={port}", *WORKER]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=ENVIRONMENT, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)


def launch(launcher: list[str], nodes: int) -> tuple[float, float]:
    """The seconds until every node's worker runs, and the resident MiB of a launcher then."""
    port, begin = free_port(), time.perf_counter()
    processes = [start_node(launcher, nodes, rank, port) for rank in range(nodes)]
    if not all(process.stdout and process.stdout.readline() for process in processes):
        sys.exit(f"{launcher[0]} started no worker")
    seconds = time.perf_counter() - begin
    resident = statistics.mean(psutil.Process(process.pid).memory_info().rss for process in processes)
    for process in processes:
        if process.stdin:
            process.stdin.close()
    for process in processes:
        process.wait()
    return seconds, resident / 2**20


def rendezvous(nodes: int) -> float:
    port = free_port()
    with start_node(AGENT, nodes, 0, port) as coordinator:
        while coordinator.poll() is None and not psutil.Process(coordinator.pid).net_connections():
            time.sleep(0.01)
        try:
            command = [str(BUILD / "bench/rendezvous_bench"), str(nodes), str(port)]
            return float(subprocess.check_output(command, env=ENVIRONMENT))
        finally:
            coordinator.terminate()


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def compare_launchers(nodes: int, rounds: int) -> None:
    # The first round fills the file cache.
    runs = [(*launch(AGENT, nodes), *launch(TORCHRUN, nodes)) for _ in range(rounds + 1)][1:]
    our_time, our_memory, their_time, their_memory = map(statistics.median, zip(*runs, strict=True))
    for what, unit, ours, theirs, target in (
        ("launch", "ms", 1000 * our_time, 1000 * their_time, 20),
        ("memory", "MiB", our_memory, their_memory, 10),
    ):
        print(
            f"{nodes} node(s), {what}: {ours:.1f} {unit}, torchrun {theirs:.0f} {unit}: 1/{theirs / ours:.0f}"
            f" (target 1/{target}: {verdict(theirs / ours >= target)})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="each figure is their median; default: %(default)s")
    rounds = parser.parse_args().rounds
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    for nodes in (1, 2):
        compare_launchers(nodes, rounds)
    times = {nodes: statistics.median(rendezvous(nodes) for _ in range(rounds)) for nodes in SIZES}
    for nodes, seconds in times.items():
        print(f"rendezvous of {nodes}: {seconds:.3f} s, {1000 * seconds / nodes:.2f} ms for each")
    print(f"target of 2 s for {SIZES[-1]}: {verdict(times[SIZES[-1]] <= 2)}")


if __name__ == "__main__":
    main()
