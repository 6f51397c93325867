"""A cart on a rail, and a short way to write its variants."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from spikeloop import Action, Reading, Recipe, World

SMALL = Recipe(hidden=(16,), updates=150, batch=16, window=20, episode=200, learning_rate=0.02, validations=1)


@dataclass(frozen=True)
class Cart(World):
    """It should stop at its goal. Its state holds the time too."""

    name = "cart"
    dt = 0.05
    readings = (Reading("x", "m"), Reading("v", "m/s"))
    actions = (Action("force", "N", -5.0, 5.0),)

    def reset(self, key):
        x, v = jax.random.uniform(key, (2,), minval=-1, maxval=1)
        return {"x": x, "v": v, "time": 0.0} | self.extras(key)

    def extras(self, key):
        """What else the state starts with."""
        return {}

    def observe(self, state):
        return {each.name: state[each.name] for each in self.readings}

    def force(self, state, push):
        return push

    def goal(self, state):
        return 0.0

    def carried(self, state, push):
        """The extras, a step later."""
        return {}

    def step(self, state, action, disturbance):
        v = state["v"] + self.dt * (
            self.force(state, action[0]) + (0 if disturbance is None else disturbance)
        )
        moved = {"x": state["x"] + self.dt * v, "v": v, "time": state["time"] + self.dt}
        return state | moved | self.carried(state, action[0])

    def cost(self, state, action):
        return {"offset": (state["x"] - jnp.asarray(self.goal(state), float)) ** 2}


def cart(**members):
    """A cart with these members in place of its own. Functions are written without `self`."""
    plain = {name: staticmethod(each) if callable(each) else each for name, each in members.items()}
    return type("Variant", (Cart,), plain)()


def small_recipe():
    return {"default": SMALL}
