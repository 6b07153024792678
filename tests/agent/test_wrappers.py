"""Workers behind shell scripts, with and without MPI."""

import signal

import psutil
import pytest
from support.jobs import eventually, finish, make_program_job

SAVER = """import os, signal, subprocess, time
loader = subprocess.Popen(["sleep", "600"])
def save(*_):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(0.3 + 1.5 * int(os.environ["RANK"]))
    print("saved with a loader:", loader.poll() is None, flush=True)
    os._exit(143)
for number in (signal.SIGTERM, signal.SIGINT): signal.signal(number, save)
signal.signal(signal.SIGUSR1, lambda *_: (loader.kill(), os._exit(0)))
open("ready-" + os.environ["RANK"], "w")
time.sleep(600)
"""
MPI = {"processesPerInstance": 2, "distribution": {"mpi": {"enabled": True}}}


def start(muster, wrapper, **spec):
    muster.write(SAVER, "saver.py")
    process = muster.start("run", "--local", muster.write(make_program_job(command=["bash", "-c", wrapper], **spec)))
    eventually(lambda: len(list(muster.folder.glob("ready-*"))) == spec.get("processesPerInstance", 1))
    return process


@pytest.mark.parametrize(
    ("wrapper", "stop", "spec"),
    [
        ("python saver.py; true", signal.SIGTERM, {}),
        ("python saver.py; true", signal.SIGINT, {}),
        ("python saver.py | tee log", signal.SIGTERM, {}),
        ("trap true TERM; python saver.py; true", signal.SIGTERM, {}),
        ('python saver.py & trap "kill $!" TERM; wait', signal.SIGTERM, {}),
        ("python saver.py; true", signal.SIGTERM, MPI),
        ("exec python saver.py", signal.SIGTERM, MPI),
    ],
)
def test_a_stop_lets_the_program_save(muster, wrapper, stop, spec):
    process = start(muster, wrapper, **spec)
    descendants = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(stop)

    assert finish(process).stdout.count("saved with a loader: True") == spec.get("processesPerInstance", 1)
    assert not [each for each in descendants if each.is_running()]


def test_under_mpi_a_failure_lets_the_others_save(muster):
    wrapper = "[ $RANK = 1 ] && exec python saver.py; until [ -e ready-1 ]; do sleep 0.05; done; touch ready-0; exit 5"
    assert "[rank 1] saved" in finish(start(muster, wrapper, **MPI)).stdout
    assert muster.status()["lastFailure"]["exitCode"] == 5


def test_a_notice_passes_a_shell_that_has_no_trap(muster):
    process = start(muster, "python saver.py; echo afterwards")
    process.send_signal(signal.SIGUSR1)
    result = finish(process)
    assert result.returncode == 0 and "[rank 0] afterwards" in result.stdout


def test_a_suspended_command_suspends_the_job(muster):
    process = start(muster, "exec python saver.py")
    everyone = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(signal.SIGTSTP)
    eventually(lambda: {each.status() for each in everyone} == {psutil.STATUS_STOPPED})
    process.send_signal(signal.SIGCONT)
    eventually(lambda: psutil.STATUS_STOPPED not in {each.status() for each in everyone})
    process.send_signal(signal.SIGUSR1)
    assert finish(process).returncode == 0


def test_a_log_that_is_still_being_copied_is_not_cut_off(muster):
    result = finish(start(muster, "exec > >(sleep 0.3; tee log); touch ready-0; seq 2000"))
    assert "[rank 0] 2000\n" in result.stdout
    assert (muster.folder / "log").read_text().endswith("2000\n")
