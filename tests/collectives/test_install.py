"""The installed library, as another project uses it."""

import shutil
import subprocess
import sys
from pathlib import Path

from collectives.ranks import run
from support.api_server import free_ports


def cmake(*arguments):
    program = shutil.which("cmake", path=Path(sys.executable).parent) or "cmake"
    subprocess.run([program, *arguments], check=True)


def test_an_outside_project_builds_and_runs(bin_dir, tmp_path):
    cmake("--install", bin_dir.parent, "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved")
    cmake("-S", Path(__file__).with_name("outside"), "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    cmake("--build", tmp_path / "build")
    program = tmp_path / "build" / "outside"
    assert run(program, MASTER_PORT=free_ports(1)[0]).stdout == "the sum is 4\n"

    # The compiler lists the headers that it read.
    (headers,) = (tmp_path / "build").rglob("main.cpp.o.d")
    assert "muster/collectives.h" in headers.read_text() and "c10d" not in headers.read_text()
    # The program would find NCCL there.
    assert f"{prefix}/lib" in subprocess.check_output(["readelf", "--dynamic", program], text=True)
    module = Path("lib/libmuster_cuda.so")
    assert (prefix / module).exists() == (bin_dir.parent / module).exists()
