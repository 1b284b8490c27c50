"""Train GCN-BERT in a plain torch loop, on any data set that slr reads.

Usage: python own_loop.py DATA [SEED]

The settings are those of the pose default for about 1,500 clips.
"""

import sys

import torch
from torch.nn.functional import one_hot
from torch.utils.data import DataLoader

import slr_core
from slr_pose import GcnBert


def main(data: str, seed: int = 0, epochs: int = 43) -> dict[str, float]:
    datasets = slr_core.torch_datasets(data, "pose")
    train = datasets["train"]
    torch.manual_seed(seed)
    network = GcnBert(len(train.labels), train.input_shape)
    batches = DataLoader(train, min(64, len(train) // 8 + 2), shuffle=True, drop_last=True)
    optimizer = slr_core.Muon(network, lr=2e-3, weight_decay=0.05)
    steps = epochs * len(batches)
    # Linear warm-up over the first tenth of the steps, then linear decay to zero.
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 0.1, (steps - step) / 0.9) / steps
    )

    for _ in range(epochs):
        for inputs, targets in batches:
            optimizer.zero_grad()
            network.loss(inputs, one_hot(targets, len(train.labels)).float()).backward()
            optimizer.step()
            schedule.step()
    return {split: compute_top1(network.eval(), datasets[split]) for split in ("val", "test")}


@torch.no_grad()
def compute_top1(network: torch.nn.Module, clips: slr_core.TorchDataset) -> float:
    """Return top-1 as `slr evaluate` does: a clip with no signing counts as an error."""
    batches = DataLoader(clips, 64)
    correct_count = sum(
        int((network(inputs).argmax(1) == targets).sum()) for inputs, targets in batches
    )
    no_sign_count = sum(isinstance(error, slr_core.NoSignError) for _, error in clips.failures)
    return correct_count / (len(clips) + no_sign_count)


if __name__ == "__main__":
    for split, top1 in main(sys.argv[1], *map(int, sys.argv[2:])).items():
        sys.stdout.write(f"{split} top-1: {top1:.1%}\n")
