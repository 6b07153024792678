"""A real MPI program, for two hosts with two ranks each."""

import subprocess
from pathlib import Path

import pytest

TWO_BY_TWO = {"instanceCount": 2, "distribution": {"mpi": {"enabled": True, "processesPerHost": 2}}}
EXPECTED_LINES = [
    f"[rank {rank}] rank {rank} is {rank} of 4, local {rank % 2} on algo-{rank // 2 + 1}, sum 6" for rank in range(4)
]


@pytest.fixture(scope="session")
def mpi_sum(tmp_path_factory):
    program = tmp_path_factory.mktemp("mpi") / "mpi_sum"
    source = Path(__file__).with_name("mpi_sum.c")
    subprocess.run(["mpicc", "-Wall", "-Wextra", "-Werror", source, "-o", program], check=True)
    return program
