"""Trains a prioritised, n-step, double DQN on vector environments, on the GPU if there is one.

python dqn.py         # CartPole, until it is solved
python dqn.py Pong    # an Atari game, which needs ale-py
"""

import argparse
import copy
from typing import Any

import batchwire
import gymnasium
import numpy as np
import torch
from batchwire.stats import Logger, flatten
from torch import nn

ENVS, N_STEP, GAMMA = 16, 3, 0.99
# `steps`, `start` and `explore` count steps over all environments. One update follows each step of
# them all, and the target network is copied every `sync` updates.
CARTPOLE = dict(steps=500_000, start=1_000, explore=10_000, batch=128, sync=100, lr=2e-3)
ATARI = dict(steps=10_000_000, start=20_000, explore=250_000, batch=128, sync=500, lr=1e-4)
REPORT_EVERY = 8_000


class QNetwork(nn.Module):
    def __init__(self, shape: tuple[int, ...], actions: int) -> None:
        super().__init__()
        if len(shape) == 1:
            layers = [nn.Linear(shape[0], 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()]
            self.layers = nn.Sequential(*layers, nn.Linear(128, actions))
        else:
            layers = [nn.Conv2d(shape[0], 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU()]
            layers += [nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64 * 7 * 7, 512)]
            self.layers = nn.Sequential(*layers, nn.ReLU(), nn.Linear(512, actions))

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return self.layers(obs / 255 if obs.dtype == torch.uint8 else obs)


def td_errors(online: QNetwork, target: QNetwork, sample: batchwire.Transitions) -> torch.Tensor:
    batch = sample.batch
    with torch.no_grad():
        best = online(batch["next_obs"]).argmax(1, keepdim=True)
        future = target(batch["next_obs"]).gather(1, best)[:, 0]
        # An episode that was only truncated still has a future.
        goal = batch["reward"] + sample.discount * ~batch["terminated"] * future
    return online(batch["obs"]).gather(1, batch["action"][:, None])[:, 0] - goal


def train(game: str | None, steps: int | None, seed: int) -> dict[str, Any]:
    """Returns the last results that it printed."""
    if game:
        envs = gymnasium.make_vec(f"ale_py:ALE/{game}-v5", ENVS, reward_clipping=False)
    else:
        envs = gymnasium.make_vec("CartPole-v1", ENVS)
    settings: dict[str, Any] = ATARI if game else CARTPOLE
    steps, actions = steps or settings["steps"], int(envs.single_action_space.n)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    online = QNetwork(envs.single_observation_space.shape, actions).to(device)
    target = copy.deepcopy(online)
    optimizer = torch.optim.Adam(online.parameters(), settings["lr"], eps=1.5e-4, fused=True)
    buffer = batchwire.ReplayBuffer(2 << 30, max_rows=1_000_000, seed=seed)
    logger = Logger()

    obs, _ = envs.reset(seed=seed)
    returns, ended = np.zeros(ENVS), np.zeros(ENVS, bool)
    for step in range(ENVS, steps + ENVS, ENVS):
        with torch.no_grad():
            greedy = online(torch.as_tensor(obs, device=device)).argmax(1).cpu().numpy()
        explores = rng.random(ENVS) < max(0.01, 1 - step / settings["explore"])
        action = np.where(explores, rng.integers(actions, size=ENVS), greedy)
        next_obs, reward, terminated, truncated, _ = envs.step(action)

        # The step after an episode's end only resets its environment, and is no transition.
        [live] = np.nonzero(~ended)
        ended = terminated | truncated
        clipped = np.clip(reward, -1, 1).astype(np.float32)
        rows = {"obs": obs, "action": action, "reward": clipped}
        rows |= {"next_obs": next_obs, "terminated": terminated}
        buffer.extend({key: it[live] for key, it in rows.items()}, streams=live, ends=ended[live])
        obs = next_obs

        returns += reward
        logger.log(("return", "mean"), "mean", returns[ended], window=100, keep=True)
        logger.log(("return", "std"), "std", returns[ended], window=100, keep=True)
        returns[ended] = 0

        if step >= settings["start"]:
            sample = buffer.sample_transitions(
                settings["batch"],
                n_step=N_STEP,
                gamma=GAMMA,
                from_last=["next_obs", "terminated"],
                prioritized=True,
                beta=min(1.0, 0.4 + 0.6 * step / steps),
                device=device,
            )
            errors = td_errors(online, target, sample)
            losses = nn.functional.huber_loss(errors, torch.zeros_like(errors), reduction="none")
            optimizer.zero_grad()
            (sample.weights * losses).mean().backward()
            optimizer.step()
            # A row with a priority of 0 would never be drawn again.
            buffer.update_priorities(sample.ids, errors.abs() + 1e-3)
            logger.log("loss", "mean", losses)
            if step // ENVS % settings["sync"] == 0:
                target.load_state_dict(online.state_dict())

        if step % REPORT_EVERY == 0 or step >= steps:
            logger.log(("buffer", "MB"), "item", buffer.nbytes / 1e6)
            results = flatten(logger.compile())
            print(f"step {step}", *(f"{key} {it:.4g}" for key, it in results.items()), sep=" | ")
            if not game and results.get("return/mean", 0) >= envs.spec.reward_threshold:
                print("solved")
                break
    envs.close()
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("game", nargs="?", help="an Atari game, such as Pong or MsPacman")
    parser.add_argument("--steps", type=int, help="the most steps, over all environments")
    parser.add_argument("--seed", type=int, default=1)
    train(**vars(parser.parse_args()))
