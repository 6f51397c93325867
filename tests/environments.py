"""Small Gymnasium environments. Worker processes import this, so it must not import JAX."""

import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


class Point(gymnasium.Env):
    """It is paid for staying near 0, and each episode has a length of its own."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(-1, 1, (1,))
    dt, pay = 0.1, 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.left, self.over = self.np_random.normal(), self.np_random.integers(5, 70), False
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action) and not self.over
        self.position += 0.1 * self.push(action) + 0.01 * self.np_random.normal()
        self.left -= 1
        self.over = self.left == 0
        return self.observe(), self.pay - abs(self.position), self.over, False, {}

    def push(self, action):
        return float(action.sum())

    def observe(self):
        return np.array([self.position, self.left / 10])


class Choosing(Point):
    observation_space = Dict(place=Box(-np.inf, np.inf, (), np.float64), clock=Box(0, 9, (1, 2), np.float64))
    action_space = Discrete(3, start=-1)

    def push(self, action):
        return action

    def observe(self):
        return {"clock": np.array([[self.left / 10, self.left % 3]]), "place": np.array(self.position)}


class Grid(Point):
    observation_space = Box(-np.inf, np.inf, (2, 2), np.float64)
    action_space = Box(np.float32([[-1], [0.1]]), np.float32([[0.3], [0.7]]))

    def observe(self):
        return np.outer(super().observe(), [1, -2])


class Fragile(Point):
    """It fails in the episodes that last 50 steps, and stays broken."""

    broken = False

    def __init__(self, how):
        self.how = how

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        self.broken |= self.steps == 50
        if self.broken and self.how == "interrupt":
            raise KeyboardInterrupt
        if self.broken and self.how == "raise":
            raise RuntimeError("the spring broke")
        self.position = np.nan if self.broken else self.position
        return super().step(action)


class Slow(Point):
    """Each process that steps it leaves a file that says whether it has imported JAX."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def step(self, action):
        time.sleep(3e-4)
        if not (note := self.folder / str(os.getpid())).exists():
            note.write_text(str("jax" in sys.modules))
        return super().step(action)


def plain_return(env, controller, seed):
    """With nothing of ours but the pilot."""
    pilot, (observation, _), space = controller.start(), env.reset(seed=seed), env.action_space
    total, steps, over = 0.0, 0, False
    while not over:
        action = pilot.step(observation)
        if isinstance(space, Discrete):
            action = space.start + action.argmax()
        else:
            action = action.reshape(space.shape).astype(space.dtype)
        observation, reward, terminated, truncated, _ = env.step(action)
        total, steps, over = total + float(reward), steps + 1, terminated or truncated
    return total, steps
