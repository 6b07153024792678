"""Starts muster-train as the agent does, and makes the small models and data sets that the tests give it."""

import csv
import json
import os
import random
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = [f"w{number}" for number in range(60)]
LABELS = ["high", "low", "middle"]
NO_DROPOUT = {
    "bert": "hidden_dropout_prob=0,attention_probs_dropout_prob=0",
    "distilbert": "dropout=0,attention_dropout=0,seq_classif_dropout=0",
}


def write_model(folder, kind):
    """An encoder with a masked-language head and none for classification, as pretrained models come."""
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    shared = {"vocab_size": len(vocabulary), "max_position_embeddings": 48, "initializer_range": 0.2}
    torch.manual_seed(0)
    if kind == "bert":
        sizes = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2, "intermediate_size": 56}
        model = transformers.BertForPreTraining(transformers.BertConfig(**sizes, **shared))
        tokenizer = transformers.BertTokenizer
    else:
        sizes = {"dim": 36, "n_heads": 3, "n_layers": 2, "hidden_dim": 50}
        model = transformers.DistilBertForMaskedLM(transformers.DistilBertConfig(**sizes, **shared))
        tokenizer = transformers.DistilBertTokenizer
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:  # Biases of 0 and scales of 1 would hide a mix-up.
                parameter.add_(torch.randn_like(parameter), alpha=0.1)
    model.save_pretrained(folder)
    tokenizer(vocab={word: index for index, word in enumerate(vocabulary)}).save_pretrained(folder)
    return folder


def write_rows(path, count, regression):
    """Pairs of texts of many lengths. The label depends on which words the first has."""
    generator = random.Random(count)
    rows = []
    for _ in range(count):
        level = generator.randrange(3)
        first = generator.choices(WORDS[level * 20 : level * 20 + 20], k=generator.randint(1, 14))
        second = generator.choices([*WORDS, "[PAD]"], k=generator.randint(1, 14))
        label = round(level + generator.random(), 2) if regression else LABELS[level]
        rows.append({"sentence1": " ".join(first), "sentence2": " ".join(second), "label": label})
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return rows


def arguments(options):
    return [word for name, value in options.items() if value is not None for word in (f"--{name}", str(value))]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def rank_variables(rank, ranks, port):
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": ranks, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    return {name: str(value) for name, value in place.items()}


def environment(**variables):
    result = {**os.environ, "MUSTER_DEVICE": "cpu", "MUSTER_PROGRESS": "1", "OMP_NUM_THREADS": "1", **variables}
    # Programs that were built on another machine bring their libraries, which Python itself must not load.
    if libraries := os.environ.get("MUSTER_TEST_LIBRARY_PATH"):
        result["LD_LIBRARY_PATH"] = libraries
    return result


@dataclass
class Rank:
    code: int
    stdout: str
    stderr: str

    @property
    def reports(self):
        return [json.loads(line)["muster"] for line in self.stdout.splitlines() if line.startswith('{"muster"')]

    @property
    def last_line(self):
        return self.stderr.splitlines()[-1]


@dataclass
class Run:
    folder: Path
    ranks: list[Rank]

    def json(self, name):
        return json.loads((self.folder / name).read_text())

    def logged(self, key):
        return [entry.get(key) for entry in self.json("trainer_state.json")["log_history"][:-1]]

    @property
    def results(self):
        return self.json("all_results.json")

    @property
    def weights(self):
        return load_file(self.folder / "model.safetensors")


class Launcher:
    def __init__(self, bin_dir, scratch):
        self.program = bin_dir / "muster-train"
        self.probe_program = bin_dir.parent / "tests" / "trainer_probe"
        self.scratch = scratch

    def run(self, options, ranks=None, check=True, program=None, **variables):
        """With `ranks` left out, none of torch's variables is set. A list of options gives each rank its own."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        port = free_port()
        processes = []
        try:
            for rank, own in enumerate(options if isinstance(options, list) else [options] * (ranks or 1)):
                place = rank_variables(rank, ranks, port) if ranks else {}
                command = [program or self.program, *arguments({"output_dir": folder / "model", **own})]
                with open(folder / f"{rank}.out", "w") as out, open(folder / f"{rank}.err", "w") as err:
                    env = environment(**{**place, **variables})
                    processes.append(subprocess.Popen(command, env=env, stdout=out, stderr=err))
            codes = [process.wait(timeout=300) for process in processes]
        finally:
            for process in processes:
                process.kill()
        ended = [
            Rank(code, (folder / f"{rank}.out").read_text(), (folder / f"{rank}.err").read_text())
            for rank, code in enumerate(codes)
        ]
        assert not (check and any(codes)), "\n".join(rank.stderr for rank in ended)
        return Run(folder / "model", ended)

    def error(self, options, code=1, **variables):
        """The cause that a run which must fail gives."""
        (rank,) = self.run(options, check=False, **variables).ranks
        assert rank.code == code, rank.stderr
        assert rank.last_line.startswith("error: ")
        return rank.last_line

    def probe(self, options, ranks=None, **variables):
        """What trainer_probe.cpp finds."""
        run = self.run(options, ranks, program=self.probe_program, **variables)
        return load_file(run.folder / "probe.safetensors")


def gradients(probe):
    return {name.removeprefix("gradient/"): value for name, value in probe.items() if name.startswith("gradient/")}


def relative_error(found, expected):
    """Between two sets of named tensors, each taken as one vector."""
    assert found.keys() == expected.keys()
    difference = sum((found[name] - expected[name]).square().sum() for name in expected)
    return float((difference / sum(value.square().sum() for value in expected.values())).sqrt())
