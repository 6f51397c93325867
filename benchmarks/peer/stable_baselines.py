"""How long Stable-Baselines3 takes to reach a return, with a line of JSON for each evaluation.

It needs stable-baselines3 and gymnasium[box2d,mujoco]. In benchmarks/, run for example:
python -m peer.stable_baselines sac Hopper-v5 --target 3000 --seconds 1500
"""

import argparse
import json
import math
import time
from collections.abc import Callable
from typing import Any

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

ALGORITHMS: dict[str, Callable[..., BaseAlgorithm]] = {"sac": SAC, "ppo": PPO}
HOPPER, LANDER = "Hopper-v5", "LunarLanderContinuous-v3"
EPISODES, EVALUATION_SEED, SECONDS_BETWEEN_EVALUATIONS = 16, 1_000_000, 15

# From hyperparams/ of DLR-RM/rl-baselines3-zoo at 22e3ff2, which lists Hopper's settings for v4.
PUBLISHED: dict[tuple[str, str], dict[str, Any]] = {
    ("sac", HOPPER): {"n_timesteps": 1_000_000, "learning_starts": 10_000},
    ("sac", LANDER): {
        "n_timesteps": 500_000, "batch_size": 256, "learning_rate": lambda remaining: 7.3e-4 * remaining,
        "buffer_size": 1_000_000, "ent_coef": "auto", "gamma": 0.99, "tau": 0.01, "train_freq": 1,
        "gradient_steps": 1, "learning_starts": 10_000, "policy_kwargs": {"net_arch": [400, 300]},
    },
    ("ppo", HOPPER): {
        "n_timesteps": 1_000_000, "normalize": True, "batch_size": 32, "n_steps": 512, "gamma": 0.999,
        "learning_rate": 9.80828e-05, "ent_coef": 0.00229519, "clip_range": 0.2, "n_epochs": 5,
        "gae_lambda": 0.99, "max_grad_norm": 0.7, "vf_coef": 0.835671,
        "policy_kwargs": {
            "log_std_init": -2, "ortho_init": False, "activation_fn": torch.nn.ReLU,
            "net_arch": {"pi": [256, 256], "vf": [256, 256]},
        },
    },
    ("ppo", LANDER): {
        "n_timesteps": 1_000_000, "n_envs": 16, "n_steps": 1024, "batch_size": 64, "gae_lambda": 0.98,
        "gamma": 0.999, "n_epochs": 4, "ent_coef": 0.01,
    },
}  # fmt: skip


def mean_return(model: BaseAlgorithm, environment: str) -> float:
    """Of deterministic episodes, on the same seeds each time, before any scaling of the rewards."""
    worlds: VecEnv = make_vec_env(environment, EPISODES, seed=EVALUATION_SEED)
    if trained_in := model.get_vec_normalize_env():
        worlds = normalised = VecNormalize(worlds, training=False, norm_reward=False)
        normalised.obs_rms = trained_in.obs_rms
    mean, _ = evaluate_policy(model, worlds, EPISODES, deterministic=True)
    worlds.close()
    assert isinstance(mean, float)
    return float(mean)


def train(
    algorithm: str, environment: str, target: float, seconds: float, seed: int = 0, threads: int = 1
) -> list[dict[str, float]]:
    """The evaluations up to the `target` return, `seconds` of training or the published number of steps."""
    torch.set_num_threads(threads)
    evaluations: list[dict[str, float]] = []
    wall = cpu = 0.0
    resumed, resumed_cpu = time.perf_counter(), time.process_time()

    settings = dict(PUBLISHED[algorithm, environment])
    steps = settings.pop("n_timesteps")
    worlds: VecEnv = make_vec_env(environment, settings.pop("n_envs", 1), seed=seed)
    if settings.pop("normalize", False):
        worlds = VecNormalize(worlds, gamma=settings["gamma"])
    model = ALGORITHMS[algorithm]("MlpPolicy", worlds, seed=seed, device="cpu", **settings)

    def evaluate() -> bool:
        """Whether to go on. Both clocks stand still meanwhile."""
        nonlocal wall, cpu, resumed, resumed_cpu
        wall, cpu = wall + time.perf_counter() - resumed, cpu + time.process_time() - resumed_cpu
        score = mean_return(model, environment)
        evaluations.append(
            {"steps": model.num_timesteps, "seconds": wall, "cpu_seconds": cpu, "return": score}
        )
        print(json.dumps(evaluations[-1]), flush=True)
        resumed, resumed_cpu = time.perf_counter(), time.process_time()
        return score < target and wall < seconds

    def after_step(*_: object) -> bool:
        due = time.perf_counter() - resumed >= min(SECONDS_BETWEEN_EVALUATIONS, seconds - wall)
        return evaluate() if due else True

    model.learn(steps, callback=after_step)
    if model.num_timesteps >= steps:
        evaluate()
    worlds.close()
    return evaluations


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithm", choices=ALGORITHMS)
    parser.add_argument("environment", choices=[HOPPER, LANDER])
    parser.add_argument("--target", type=float, default=math.inf, help="stop at this mean return")
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop after this much training")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1, help="for PyTorch")
    train(**vars(parser.parse_args()))
