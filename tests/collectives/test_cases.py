"""muster-check-collectives at each world size, with each way for ranks to meet."""

import sys

import pytest
from collectives.ranks import assert_cases_passed, error, run, run_all, torch_variables
from support.api_server import free_ports
from support.jobs import make_program_job

SIZES = [1, 2, 4]


def test_serial(check):
    assert_cases_passed([run(check)], 1, "no backend")


@pytest.mark.parametrize(("size", "per_node"), [(1, 1), (2, 2), (4, 2)])
def test_env(check, size, per_node):
    assert_cases_passed(run_all([[check]] * size, torch_variables(size, per_node)), size, per_node=per_node)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("scheme", ["tcp", "file"])
def test_a_url_with_no_variables(check, tmp_path, scheme, size):
    url = f"tcp://127.0.0.1:{free_ports(1)[0]}" if scheme == "tcp" else f"file://{tmp_path}/store"
    commands = [[check, "--init_method", f"{url}?rank={rank}&world_size={size}"] for rank in range(size)]
    ended = run_all(commands, [{"GLOO_SOCKET_IFNAME": "lo" if scheme == "file" else None}] * size)
    assert_cases_passed(ended, size)
    assert ("the local rank is guessed" in ended[0].stderr) == (size > 1)
    assert ("not in the group" in ended[0].stderr) == (size > 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("size", [2, *(pytest.param(size, marks=pytest.mark.long) for size in (1, 4))])
def test_torchrun(check, size):
    words = ["-m", "torch.distributed.run", f"--nproc-per-node={size}", f"--master-port={free_ports(1)[0]}"]
    assert_cases_passed([run(sys.executable, *words, "--no-python", check)], size)


@pytest.mark.parametrize("size", SIZES)
def test_mpirun(check, tmp_path, size):
    words = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", size, check, "--backend", "gloo"]
    assert_cases_passed([run(*words, MASTER_PORT=free_ports(1)[0], HOME=tmp_path)], size)


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_spawn(check, size):
    assert_cases_passed([run(check, "--spawn", size, MASTER_PORT=free_ports(1)[0])], size)


@pytest.mark.parametrize("method", ["tcp", "file"])
def test_as_a_jobs_command(muster, check, method):
    distribution = {"torchDistributed": {"enabled": True}, "backend": "gloo", "initMethod": method}
    output = {"persistentVolumeClaim": "results"}
    job = make_program_job(command=[str(check)], instanceCount=2, distribution=distribution, output=output)
    ended = muster("run", "--local", "--dir", "runs", muster.write(job))
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert_cases_passed([ended], 2, per_node=1)


def test_bad_arguments(check):
    assert 'did you mean "--init_method"' in error(check, "--init-method", "env://", code=2)
    assert "the backend is nccl, which needs a GPU" in error(check, "--backend", "nccl")
