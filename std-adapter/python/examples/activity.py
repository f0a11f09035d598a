"""Learns to tell activities apart from a labelled IMU log: `activity.py [LOG.bwire]`.

The log needs a field `accel`, and a field `activity` with labels. With no log, it simulates one.
"""

import sys
import tempfile
from pathlib import Path

import batchwire
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

RATE_HZ, WINDOW, EPOCHS = 100, 200, 3
# How fast and how hard the wearer moves, in Hz and g.
ACTIVITIES = {"sit": (0.3, 0.02), "walk": (1.8, 0.3), "run": (2.8, 0.6), "cycle": (1.2, 0.6)}


def simulate(path: Path) -> Path:
    rng, seconds = np.random.default_rng(0), np.arange(20 * RATE_HZ)[:, None] / RATE_HZ
    meanings = {
        "accel": batchwire.Meaning(unit="g", scale=1 / 4096, channel_names=["x", "y", "z"]),
        "activity": batchwire.Meaning(labels=dict(enumerate(ACTIVITIES))),
    }
    with batchwire.Writer(path, whole=True, meanings=meanings) as writer:
        for activity in np.arange(80) % len(ACTIVITIES):
            pace, size = list(ACTIVITIES.values())[activity] * rng.uniform(0.9, 1.1, 2)
            swing = size * np.sin(2 * np.pi * (pace * seconds + rng.random(3)))
            accel = swing + [0, 0, 1] + rng.normal(0, 0.05, swing.shape)
            labels = np.full(len(accel), activity, np.uint8)
            writer.write({"accel": (accel * 4096).astype(np.int16), "activity": labels})
    return path


def train(path: Path) -> float:
    """Returns the share of the windows that it gets right in the log's last fifth."""
    log = batchwire.Dataset(path, fields=["accel", "activity"]).scaled()
    # Rows are split before they are cut into windows, so that no row is on both sides.
    split = len(log) * 4 // 5
    training = log.subset(0, split).windows(WINDOW, stride=25)
    testing = log.subset(split, None).windows(WINDOW, stride=WINDOW)

    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv1d(log[0]["accel"].size, 32, 50, stride=10),
        nn.ReLU(),
        nn.AdaptiveAvgPool1d(1),
        nn.Flatten(),
        nn.Linear(32, max(log.meanings["activity"].labels) + 1),
    )
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)

    def scores_and_labels(batch: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        return model(batch["accel"].float().transpose(1, 2)), batch["activity"].mode(
            1
        ).values.long()

    batches = training.batches(64, seed=0)
    for epoch in range(EPOCHS):
        batches.set_epoch(epoch)
        for batch in DataLoader(batches, batch_size=None, num_workers=2):
            optimizer.zero_grad()
            nn.functional.cross_entropy(*scores_and_labels(batch)).backward()
            optimizer.step()
    with torch.no_grad():
        results = map(scores_and_labels, DataLoader(testing, batch_size=256))
        right = sum(int((scores.argmax(1) == labels).sum()) for scores, labels in results)
    return right / len(testing)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        given = Path(sys.argv[1]) if sys.argv[1:] else simulate(Path(folder, "log.bwire"))
        print(f"accuracy: {train(given):.2f}")
