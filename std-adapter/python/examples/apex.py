"""Ape-X on CartPole: actors fill one sharded buffer, and a learner draws from it by priority.

    pip install 'batchwire[ray]' gymnasium torch
    python apex.py --actors 4 --shards 2

With RAY_ADDRESS set, it runs on that cluster. It stops once its greedy policy reaches the goal.
"""

import argparse
import copy
import sys
from typing import Any

import batchwire.ray
import gymnasium
import numpy as np
import ray
import torch
from batchwire import stats
from torch import Tensor, nn

GAMMA = 0.99
REWARD_SCALE = 0.02  # keeps values near 1, where a new network's are
ENVIRONMENTS = 8  # of each actor
FRAGMENT = 32  # steps of each environment in one `extend`
BATCH = 256
SYNC_EVERY = 25  # updates between copies of the weights, for the actors and the target
TEST_EVERY = 100


def make_network() -> nn.Module:
    hidden = [nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(128, 2))


def td_errors(online: nn.Module, target: nn.Module, batch: Any, discount: Any) -> Tensor:
    """Double Q-learning: one network picks the next action, and the other values it."""
    with torch.no_grad():
        best = online(batch["next_obs"]).argmax(1, keepdim=True)
        future = target(batch["next_obs"]).gather(1, best)[:, 0]
        goal = batch["reward"] + discount * ~batch["terminated"] * future
    return online(batch["obs"]).gather(1, batch["action"][:, None])[:, 0] - goal


class Board:
    """Where the learner leaves its weights, and the actors leave their stats."""

    def __init__(self, weights: bytes) -> None:
        self.weights, self.logger = weights, stats.Logger()

    def publish(self, weights: bytes) -> None:
        self.weights = weights

    def check_in(self, report: bytes) -> bytes:
        self.logger.aggregate([report])
        return self.weights

    def results(self) -> dict[str, Any]:
        return self.logger.compile()


@ray.remote(num_cpus=0.5)
def act(replay: batchwire.ray.ReplayBuffer, board: Any, epsilon: float, seed: int) -> None:
    """Plays until it is cancelled. The rate limiter holds it back whenever it is ahead."""
    network, logger = make_network().requires_grad_(False), stats.Logger(root=False)
    random = np.random.default_rng(seed)
    envs = [gymnasium.make("CartPole-v1") for _ in range(ENVIRONMENTS)]
    observations = [env.reset(seed=int(random.integers(1 << 31)))[0] for env in envs]
    while True:
        weights = ray.get(board.check_in.remote(logger.report()))
        network.load_state_dict(batchwire.unpack(weights, device=torch.device("cpu")))
        steps, ends = [], []
        for _ in range(FRAGMENT):
            greedy = network(torch.from_numpy(np.stack(observations))).argmax(1).numpy()
            explores = random.random(ENVIRONMENTS) < epsilon
            actions = np.where(explores, random.integers(2, size=ENVIRONMENTS), greedy)
            for number, (env, action) in enumerate(zip(envs, actions, strict=True)):
                after, reward, terminated, truncated, _ = env.step(action)
                reward = np.float32(reward * REWARD_SCALE)
                steps.append((observations[number], action, reward, after, terminated))
                ends.append(terminated or truncated)
                observations[number] = env.reset()[0] if ends[-1] else after

        names = ["obs", "action", "reward", "next_obs", "terminated"]
        columns = (torch.from_numpy(np.array(column)) for column in zip(*steps, strict=True))
        rows = dict(zip(names, columns, strict=True))
        # Every actor numbers its streams from 0, and the buffer keeps them apart.
        streams = np.tile(np.arange(ENVIRONMENTS), FRAGMENT)
        priorities = td_errors(network, network, rows, GAMMA).abs() + 1e-3
        replay.extend(rows, streams=streams, ends=ends, priorities=priorities)
        logger.log("steps", "lifetime_sum", len(steps))


@torch.no_grad()
def greedy_return(network: nn.Module, device: torch.device, episodes: int = 5) -> float:
    env, total = gymnasium.make("CartPole-v1"), 0.0
    for seed in range(episodes):
        obs, is_over = env.reset(seed=seed)[0], False
        while not is_over:
            action = int(network(torch.as_tensor(obs, device=device)).argmax())
            obs, reward, terminated, truncated, _ = env.step(action)
            total, is_over = total + float(reward), terminated or truncated
    return total / episodes


def train(actors: int, shards: int, updates: int, goal: float, seed: int = 0) -> float:
    """Returns the greedy policy's last return."""
    torch.manual_seed(seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    online = make_network().to(device)
    target, optimizer = copy.deepcopy(online), torch.optim.Adam(online.parameters(), 1e-3)
    board = ray.remote(Board).options(num_cpus=0).remote(batchwire.pack(online.state_dict()))
    replay = batchwire.ray.ReplayBuffer(
        shards=shards, max_bytes=64 << 20, samples_per_insert=8, min_rows=2000, seed=seed
    )
    # The first actor explores the most, and the last hardly at all.
    epsilons = np.geomspace(0.4, 0.02, actors)
    tasks = [act.remote(replay, board, it, seed * actors + n) for n, it in enumerate(epsilons)]

    score, last = 0.0, ["next_obs", "terminated"]
    samples = replay.transitions(
        BATCH, n_step=5, gamma=GAMMA, from_last=last, prioritized=True, prefetch=4, device=device
    )
    try:
        for update, sample in zip(range(1, updates + 1), samples, strict=False):
            errors = td_errors(online, target, sample.batch, sample.discount)
            losses = nn.functional.huber_loss(errors, torch.zeros_like(errors), reduction="none")
            optimizer.zero_grad()
            (losses * sample.weights).mean().backward()
            optimizer.step()
            replay.update_priorities(sample.ids, errors.abs() + 1e-3)

            if update % SYNC_EVERY == 0:
                target.load_state_dict(online.state_dict())
                board.publish.remote(batchwire.pack(online.state_dict()))
            if update % TEST_EVERY == 0:
                # A task ends only if it has failed, and this raises its error.
                ray.get(ray.wait(tasks, timeout=0)[0])
                score, results = greedy_return(online, device), ray.get(board.results.remote())
                print(f"{update:6} updates {results['steps']:8.0f} steps   return {score:.0f}")
                if score >= goal:
                    break
    finally:
        for task in tasks:
            ray.cancel(task)
        replay.close()
    return score


def main() -> None:
    parser = argparse.ArgumentParser(description="Ape-X on CartPole")
    parser.add_argument("--actors", type=int, default=2)
    parser.add_argument("--shards", type=int, default=2)
    parser.add_argument("--updates", type=int, default=10_000, help="the most that it makes")
    parser.add_argument("--goal", type=float, default=475, help="the return to stop at")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    ray.init()
    if train(**vars(arguments)) < arguments.goal:
        sys.exit(f"the goal was not reached in {arguments.updates} updates")


if __name__ == "__main__":
    main()
