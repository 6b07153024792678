"""Fits a line with DistributedDataParallel. It runs the same under Muster, SageMaker and torchrun."""

import argparse
import os
from pathlib import Path

import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--learning_rate", type=float, default=0.1)
    arguments = parser.parse_args()

    torch.distributed.init_process_group("gloo")
    rank = torch.distributed.get_rank()
    torch.manual_seed(rank)
    line = torch.nn.Linear(1, 1)
    model = torch.nn.parallel.DistributedDataParallel(line)
    optimizer = torch.optim.SGD(model.parameters(), lr=arguments.learning_rate)
    for step in range(1, arguments.steps + 1):
        x = torch.randn(64, 1)
        loss = torch.nn.functional.mse_loss(model(x), 3 * x + 2)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 10 == 0:
            print(f"step {step} of {arguments.steps}: loss {loss.item():.3g}")
    if rank == 0:
        torch.save(line.state_dict(), Path(os.environ.get("SM_MODEL_DIR", "."), "line.pt"))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
