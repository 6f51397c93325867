"""A robot on two wheels that drives at a commanded speed, from its raw sensors. MuJoCo simulates it."""

import jax
import jax.numpy as jnp
import numpy as np

from spikeloop import Figure, MujocoWorld, Reading, Score, Trial

TOP_SPEED = 0.5  # m/s
GYRO_BIAS = 0.02  # rad/s, at most, about each axis
FALLEN = 0.8  # rad from upright
TOLERANCE = 0.01  # m/s
IMPERFECTIONS = {"action_delay": 0.01, "dead_band": {"left": 0.06, "right": 0.06}}


class Balancer(MujocoWorld):
    name, model, dt = "balancer", "balancer.xml", 0.01
    # The wheels' angles grow without bound, so the network gets their change in each step.
    hidden_sensors = ("jointpos_left", "jointpos_right")
    own_readings = (Reading("wheel_turns", "rad", count=2), Reading("command", "m/s"))

    def reset(self, key):
        start, command, bias = jax.random.split(key, 3)
        state = super().reset(start)
        return state.with_own(
            wheel_turns=jnp.zeros(2),
            command=TOP_SPEED * jax.random.uniform(command, minval=-1),
            bias=GYRO_BIAS * jax.random.uniform(bias, (3,), minval=-1),
        )

    def step(self, state, action, disturbance):
        after = self.simulate(state, action)
        turns = [after.sensors[name] - state.sensors[name] for name in self.hidden_sensors]
        return after.with_own(wheel_turns=jnp.array(turns))

    def observe(self, state):
        return super().observe(state) | {"gyro_imu": state.sensors["gyro_imu"] + state.own["bias"]}

    def cost(self, state, action):
        return {
            "speed": (self.speed(state) - state.own["command"]) ** 2,
            "spin": 0.003 * jnp.sum(self.joint(state, "chassis").qvel[3:] ** 2),
        }

    def lost(self, state):
        return self.uprightness(state) < jnp.cos(FALLEN)

    def uprightness(self, state):
        """The cosine of the lean."""
        _, x, y, _ = self.joint(state, "chassis").qpos[3:]
        return 1 - 2 * (x**2 + y**2)

    def speed(self, state):
        """Of the axle's middle, along the heading, which is level and square to the axle."""
        chassis = self.joint(state, "chassis")
        w, x, y, z = chassis.qpos[3:]
        heading = jnp.array([1 - 2 * (x**2 + z**2), 2 * (w * z - x * y)])
        return chassis.qvel[:2] @ heading / jnp.linalg.norm(heading)

    def recipes(self):
        # A robot that starts upright has nothing to explore, and noise would hide the last centimetre.
        calm = {"action_noise": 0.15, "smoothness": 0.1}
        return {"default": super().recipes()["default"].changed(**IMPERFECTIONS, **calm)}

    def trials(self):
        def measure(state, action):
            return {"error": self.speed(state) - state.own["command"], "fallen": self.lost(state)}

        about = (
            "An episode passes if the robot stays up, and its mean speed over the last 2 s is within 1 cm/s."
        )
        return (Trial("drive", 20, 12.0, measure, score, validation_episodes=20, about=about),)


def score(episodes):
    upright = ~episodes.measured["fallen"].any(axis=1)
    last = episodes.measured["error"][:, -round(2 / episodes.dt) :]
    errors = np.where(upright, np.abs(last.mean(axis=1)), np.inf)
    figures = {
        "upright": Figure.count("upright", upright),
        "speed_error_m_s": Figure("mean speed error", errors.mean(), "{:.2f} cm/s", 100, "fell"),
        "worst_speed_error_m_s": Figure("worst speed error", errors.max(), "{:.2f} cm/s", 100, "fell"),
    }
    # Of two controllers that fall, the one that stays up for longer is the better.
    penalty = np.minimum(errors, 1).mean() + 1 - episodes.running.mean()
    return Score(figures, success=np.mean(errors <= TOLERANCE), penalty=penalty)
