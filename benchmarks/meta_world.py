"""The ten tasks of Meta-World's MT10, and one small flow policy that learns them all from its scripted experts.

    python -m benchmarks.meta_world [--demonstrations 250] [--steps 20000]

That writes to runs/metaworld/, and keeps any file that is there. The tasks are then
`benchmarks.meta_world:metaworld/reach-v3` and so on, and the policy is `benchmarks.meta_world:make_policy`.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from safetensors.torch import load_file, save_file
from torch import nn

from delaybench.control.policy import PolicySpec, Request
from delaybench.experiment.requests import padded_groups
from delaybench.progress import Progress

TASKS = (
    "reach-v3",
    "push-v3",
    "pick-place-v3",
    "door-open-v3",
    "drawer-open-v3",
    "drawer-close-v3",
    "button-press-topdown-v3",
    "peg-insert-side-v3",
    "window-open-v3",
    "window-close-v3",
)
FOLDER = Path("runs/metaworld")
WEIGHTS = FOLDER / "policy.safetensors"
RATE_HZ, STEP_LIMIT, OBSERVED, ACTIONS = 80, 500, 39, 4  # Meta-World's own
HORIZON = 64  # 0.8 s
FLOW_STEPS = 5
GROUP = 16  # requests that are computed together
FIRST_SEED = 2**31  # of the demonstrations; an evaluation's scenes lie below it


class Task(gymnasium.Env[np.ndarray, np.ndarray]):
    """A new scene for each seed. It observes as MT10 does: Meta-World's numbers with the goal, then the task."""

    metadata = {"render_modes": [], "render_fps": RATE_HZ}  # noqa: RUF012

    def __init__(self, name: str) -> None:
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS

        self._env = env = ALL_V3_ENVIRONMENTS[name]()
        # `set_task` would do the same, but fix the scene.
        env._partially_observable, env._freeze_rand_vec = False, False
        env._set_task_called, env.seeded_rand_vec = True, True
        del env.sawyer_observation_space  # cached with the goal hidden
        self._which = np.eye(len(TASKS))[TASKS.index(name)]
        self.action_space = env.action_space
        self.observation_space = spaces.Box(-np.inf, np.inf, (OBSERVED + len(TASKS),), np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._env.np_random = self.np_random
        observation, info = self._env.reset()
        return np.concatenate([observation, self._which]), info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, ended, cut, info = self._env.step(action)
        return np.concatenate([observation, self._which]), reward, ended, cut, info

    def close(self) -> None:
        self._env.close()


for _name in TASKS:
    gymnasium.register(f"metaworld/{_name}", f"{__name__}:Task", max_episode_steps=STEP_LIMIT, kwargs={"name": _name})


def demonstration(env: Task, expert: Any, seed: int) -> tuple[np.ndarray, np.ndarray] | None:
    """(n, 49) observations up to the success, and the (n, HORIZON, 4) chunk after each. None if the expert fails.

    Three in four begin with up to a second of noisy actions. Those are not kept, so it shows only the recovery.
    """
    rng = np.random.default_rng([seed, 1])
    observation, _ = env.reset(seed=seed)
    noise, size = np.zeros(ACTIONS), rng.uniform(0.1, 0.6)
    for _ in range(rng.integers(RATE_HZ) * (seed % 4 > 0)):
        noise += 0.1 * (size * 19**0.5 * rng.normal(size=ACTIONS) - noise)  # of deviation `size`, lasting 10 ticks
        observation, *_ = env.step((expert.get_action(observation[:OBSERVED].copy()).clip(-1, 1) + noise).clip(-1, 1))
    seen: list[np.ndarray] = []
    actions: list[np.ndarray] = []
    succeeded = False
    while len(actions) < len(seen) + HORIZON - 1 or not succeeded:
        if not succeeded:
            if len(seen) == 2 * RATE_HZ:
                return None
            seen.append(observation)
        actions.append(expert.get_action(observation[:OBSERVED].copy()).clip(-1, 1))  # some write to what they get
        observation, *_, info = env.step(actions[-1])
        succeeded = succeeded or bool(info["success"])
    chunks = np.lib.stride_tricks.sliding_window_view(np.array(actions), HORIZON, axis=0)
    return np.array(seen, np.float32), chunks.swapaxes(1, 2).astype(np.float32)


def collect(name: str, attempts: int, path: Path) -> None:
    from metaworld.policies import ENV_POLICY_MAP

    with Task(name) as env, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Constant")  # the experts say so whenever an action will be clipped
        tried = [demonstration(env, ENV_POLICY_MAP[name](), FIRST_SEED + index) for index in range(attempts)]
    seen, chunks = zip(*filter(None, tried), strict=True)
    print(f"{name}: the expert succeeded in {len(seen)} of {attempts} attempts", flush=True)
    _save({"seen": torch.from_numpy(np.concatenate(seen)), "chunks": torch.from_numpy(np.concatenate(chunks))}, path)


def features(seen: torch.Tensor) -> torch.Tensor:
    """(batch, 49) → the present frame, its change from the last, the goal, the task, and the ways between things."""
    now, before, rest = seen[:, :18], seen[:, 18:36], seen[:, 36:]
    hand, thing, goal = now[:, :3], now[:, 4:7], rest[:, :3]
    ways = torch.cat([thing - hand, goal - hand, goal - thing], dim=1)
    return torch.cat([now, (now - before)[:, :7], rest, ways, torch.tanh(ways / 0.04)], dim=1)


class Network(nn.Module):
    """Predicts the clean chunk, from one that is a share `time` of the way there from noise."""

    mean: torch.Tensor
    spread: torch.Tensor

    def __init__(self, width: int = 256, blocks: int = 4) -> None:
        super().__init__()
        size = features(torch.zeros(1, OBSERVED + len(TASKS))).shape[1]
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))
        self.encode = nn.Sequential(nn.Linear(size, width), nn.SiLU(), nn.Linear(width, width))
        self.enter = nn.Linear(HORIZON * ACTIONS + 1, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
            for _ in range(blocks)
        )
        self.leave = nn.Linear(width, HORIZON * ACTIONS)

    def encoded(self, seen: torch.Tensor) -> torch.Tensor:
        return self.encode((features(seen) - self.mean) / self.spread)

    def forward(self, encoded: torch.Tensor, noisy: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        hidden = encoded + self.enter(torch.cat([noisy * time, time], dim=1))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.leave(hidden)


def train(seen: torch.Tensor, chunks: torch.Tensor, steps: int, batch: int = 256) -> Network:
    torch.manual_seed(0)
    network, inputs = Network(), features(seen)
    network.mean, network.spread = inputs.mean(dim=0), inputs.std(dim=0).clamp(min=0.002)
    optimizer = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, steps, pct_start=0.03, cycle_momentum=False)
    progress = Progress("train metaworld", steps, "steps")
    for step in range(steps):
        rows = torch.randint(len(seen), (batch,))
        clean, time = chunks[rows].flatten(1), torch.rand(batch, 1) ** 2  # most is decided near the noise
        noisy = torch.lerp(torch.randn_like(clean), clean, time)
        loss = nn.functional.mse_loss(network(network.encoded(seen[rows]), noisy, time), clean)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        progress.update(step + 1)
    return network


class FlowPolicy:
    spec = PolicySpec(horizon=HORIZON, dt_s=1 / RATE_HZ, obs="state", takes_prefix=False)

    def __init__(self, network: Network) -> None:
        self._network = network

    def predict(self, request: Request) -> np.ndarray:
        """In padded groups: a product's rounding depends on its shape, and an episode must not on its neighbours."""
        seen, groups = request.observation["observation"], padded_groups(len(request), GROUP)
        return np.concatenate([self._sample(seen[rows], request.seed[rows]) for rows in groups])[: len(request)]

    @torch.inference_mode()
    def _sample(self, seen: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        encoded = self._network.encoded(torch.tensor(seen, dtype=torch.float32))
        noise = [np.random.default_rng(seed).standard_normal(HORIZON * ACTIONS, np.float32) for seed in seeds.tolist()]
        chunks = torch.from_numpy(np.array(noise))
        for step in range(FLOW_STEPS):
            clean = self._network(encoded, chunks, torch.full((len(seeds), 1), step / FLOW_STEPS))
            chunks = torch.lerp(chunks, clean, 1 / (FLOW_STEPS - step))
        return chunks.reshape(-1, HORIZON, ACTIONS).clamp(-1, 1).numpy()


def make_policy() -> FlowPolicy:
    if not WEIGHTS.is_file():
        raise FileNotFoundError(f"there is no {WEIGHTS}; train it with `python -m benchmarks.meta_world`")
    network = Network()
    network.load_state_dict(load_file(WEIGHTS))
    return FlowPolicy(network)


def _save(tensors: dict[str, torch.Tensor], path: Path) -> None:
    partial = path.with_suffix(".partial")
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, partial)
    partial.replace(path)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--demonstrations", type=int, default=250, help="The attempts at each task.")
    parser.add_argument("--steps", type=int, default=20_000, help="Of training.")
    given = parser.parse_args(arguments)
    torch.set_num_threads(1)
    FOLDER.mkdir(parents=True, exist_ok=True)
    paths = {name: FOLDER / f"{name}.safetensors" for name in TASKS}
    for name, path in paths.items():
        if not path.exists():
            collect(name, given.demonstrations, path)
    if not WEIGHTS.exists():
        tasks = [load_file(path) for path in paths.values()]
        seen, chunks = (torch.cat([task[key] for task in tasks]) for key in ("seen", "chunks"))
        _save(train(seen, chunks, given.steps).state_dict(), WEIGHTS)
    print(f"The policy is in {WEIGHTS}")


if __name__ == "__main__":
    main()
