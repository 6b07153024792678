"""The real mpirun, with the agents as its launch channel."""

import signal

import psutil
from support.jobs import eventually, finish, make_job, make_program_job, merged
from support.mpi import EXPECTED_LINES, TWO_BY_TWO


def with_options(options):
    return merged(TWO_BY_TWO, {"distribution": {"mpi": {"customMpiOptions": options}}})


def test_a_c_program_runs_on_two_instances(muster, mpi_sum):
    result = muster("run", "--local", muster.write(make_program_job(command=[str(mpi_sum)], **TWO_BY_TWO)))

    assert result.returncode == 0, result.stdout + result.stderr
    assert sorted(line for line in result.stdout.splitlines() if line.startswith("[rank")) == EXPECTED_LINES


def test_the_rank_that_fails_is_named(muster, mpi_sum):
    muster("run", "--local", muster.write(make_program_job(command=[str(mpi_sum), "3"], **TWO_BY_TWO)))

    failure = muster.status()["lastFailure"]
    assert (failure["pod"], failure["message"]) == ("job-1", "rank 3 exited with code 3: told to fail")


def test_options_reach_mpirun_and_words_reach_the_ranks(muster):
    command = ["sh", "-c", 'echo "$0|$1|$EXTRA|$NCCL_DEBUG|$GROUP_RANK"', ":", "a 'b' ;"]
    job = make_program_job(command=command, **with_options("-x EXTRA=$(id) --NCCL_DEBUG WARN --map-by node"))
    result = muster("run", "--local", muster.write(job))

    assert result.returncode == 0, result.stdout + result.stderr
    for rank in range(4):
        assert f"[rank {rank}] :|a 'b' ;|$(id)|WARN|{rank % 2}\n" in result.stdout


def test_a_wrong_option_is_named(muster):
    muster("run", "--local", muster.write(make_program_job(command=["true"], **with_options("--no-such-option"))))

    failure = muster.status()["lastFailure"]
    assert failure["reason"] == "MpiFailed" and "--no-such-option" in failure["message"]


def test_a_stop_lets_every_rank_save_and_leaves_nothing(muster):
    script = """
signal.signal(15, lambda *_: (time.sleep(0.2 + 1.5 * (rank == 3)), say('saved'), os._exit(0)))
open(f'ready-{rank}', 'w'); time.sleep(600)"""
    process = muster.start("run", "--local", muster.write(make_job(script=script, **TWO_BY_TWO)))
    eventually(lambda: len(list(muster.folder.glob("ready-*"))) == 4)
    descendants = psutil.Process(process.pid).children(recursive=True)
    assert {"mpirun", "orted"} <= {each.name() for each in descendants}
    process.send_signal(signal.SIGTERM)

    assert finish(process).stdout.count("] saved") == 4
    assert not [each for each in descendants if each.is_running()]
