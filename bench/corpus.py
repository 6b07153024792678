"""Time and memory to tokenise a corpus and pack an epoch of it, at one size and at ten times that size."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROBE = Path(__file__).resolve().parent.parent / "build/tests/data-probe"
GROWTH = 10
# Time in proportion to the corpus is exactly at the bound, so noise alone would fail half of the runs.
NOISE = 1.1


def scan(arguments: list[str], heap_mib: int) -> tuple[dict[str, float], resource.struct_rusage]:
    """What the probe counted, and what it used. The limit on its heap does not count mapped files."""

    def limit_heap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (heap_mib << 20, heap_mib << 20))

    command = [str(PROBE), "scan", "0", "--do_train", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, preexec_fn=limit_heap) as process:
        output = process.stdout.read().decode() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"the probe failed with a heap of {heap_mib} MiB:\n{output}")
    return json.loads(output.splitlines()[-1]), usage


def measure(options: argparse.Namespace, copies: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory(prefix="muster-corpus-") as folder:
        corpus = Path(folder, "corpus.txt")
        with corpus.open("wb") as file:
            file.writelines([options.text.read_bytes()] * copies)
        arguments = [f"--config_name={options.tokenizer}", f"--train_file={corpus}", f"--cache_dir={folder}/cache"]
        arguments += ["--max_seq_length=128", f"--preprocessing_num_workers={options.threads}"]
        begin = time.perf_counter()
        _, usage = scan([*arguments, "--task_name=mlm", "--max_train_samples=1"], options.heap)
        figures = {
            "corpus, MB": corpus.stat().st_size / 1e6,
            "tokenise, elapsed s": time.perf_counter() - begin,
            "tokenise, CPU s": usage.ru_utime + usage.ru_stime,
            "tokenise, peak MiB": usage.ru_maxrss / 1024,
        }
        for task in ("mlm", "pretrain"):
            counts, usage = scan([*arguments, f"--task_name={task}"], options.heap)
            figures[f"{task} epoch, million tokens"] = counts["tokens"] / 1e6
            figures[f"{task} epoch, CPU s"] = usage.ru_utime + usage.ru_stime
            figures[f"{task} epoch, peak MiB"] = usage.ru_maxrss / 1024
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", type=Path, help="a folder with a tokenizer's files")
    parser.add_argument("text", type=Path, help="a text file, which is repeated to make each corpus")
    parser.add_argument("--copies", type=int, default=10, help="of the text in the smaller corpus")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--heap", type=int, default=80, help="the MiB that the probe may allocate, at either size")
    options = parser.parse_args()

    small, large = measure(options, options.copies), measure(options, GROWTH * options.copies)
    for name in small:
        print(f"{name:32}{small[name]:9.2f}{large[name]:9.2f}{large[name] / small[name]:7.1f}x")
    bounds = {"CPU s": GROWTH * NOISE, "peak MiB": GROWTH}
    misses = [
        name for name in small for unit in bounds if name.endswith(unit) and large[name] > bounds[unit] * small[name]
    ]
    if misses:
        sys.exit("these grow faster than the corpus: " + "; ".join(misses))


if __name__ == "__main__":
    main()
