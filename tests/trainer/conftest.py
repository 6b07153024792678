import pytest
import torch
from trainer.harness import NO_DROPOUT, Launcher, write_model, write_rows


# The tensors are tiny, and on a busy machine threads would only wait for each other.
torch.set_num_threads(1)


@pytest.fixture
def launcher(bin_dir, tmp_path):
    return Launcher(bin_dir, tmp_path)


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    return {kind: write_model(tmp_path_factory.mktemp(kind), kind) for kind in NO_DROPOUT}


@pytest.fixture
def tiny_job(tiny_models, tmp_path):
    """Makes the options of a job of 20 steps without dropout. Each of its four epochs ends in a batch of one row."""

    def make(kind="bert", regression=False, **changes):
        write_rows(tmp_path / "train.csv", 49, regression)
        write_rows(tmp_path / "validation.csv", 23, regression)
        return {
            "model_name_or_path": tiny_models[kind],
            "config_overrides": NO_DROPOUT[kind],
            "train_file": tmp_path / "train.csv",
            "validation_file": tmp_path / "validation.csv",
            "do_train": True,
            "do_eval": True,
            "per_device_train_batch_size": 12,
            "num_train_epochs": 4,
            "learning_rate": 1e-3,
            "warmup_steps": 3,
            "weight_decay": 0.5,
            "logging_steps": 1,
            **changes,
        }

    return make
