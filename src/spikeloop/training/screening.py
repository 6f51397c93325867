"""What a survey says of a world under a recipe. `check` reports it all, and `train` acts on it."""

from functools import cached_property

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.checks.finding import Finding
from spikeloop.checks.finiteness import non_finite, range_too_wide
from spikeloop.checks.mirror import untrue_mirror
from spikeloop.checks.precision import coarse_readings, swallowed_motion
from spikeloop.checks.reach import (
    action_slopes,
    ignores_a_nudge,
    live_outputs,
    poor_starts,
    unreached_actions,
)
from spikeloop.checks.survey import Survey
from spikeloop.core.imperfect_world import in_training
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World
from spikeloop.evaluation.cost_trial import longest_trial
from spikeloop.training.scales import misdeclared_readings, with_scales
from spikeloop.training.watcher import Watcher
from spikeloop.worlds import is_built_in

LONGEST_EPISODE = 1000
"""Of those that are measured. With longer ones, too few worlds of a batch would be near their start."""


def episode_steps(world: World, asked: Recipe) -> int:
    """Of an episode in training."""
    return min(longest_trial(world), LONGEST_EPISODE) if "episode" in asked.measure else asked.episode


class Screening:
    """Each part is worked out when it is first asked for."""

    def __init__(self, world: World, asked: Recipe) -> None:
        self.world, self._asked, self._built_in = in_training(world, asked), asked, is_built_in(world)

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.world, max(longest_trial(self.world), self._asked.episode))

    @property
    def episode(self) -> int:
        return episode_steps(self.world, self._asked)

    @cached_property
    def recipe(self) -> Recipe:
        """With the scales that it left open."""
        return with_scales(self.world, self._asked, self.survey)

    @property
    def measured(self) -> dict[str, object]:
        return {name: getattr(self.recipe, name) for name in ("scales", "centres", "cost_scale")}

    @cached_property
    def non_finite(self) -> list[Finding]:
        return list(non_finite(self.world, self._asked, self.survey))

    @cached_property
    def untrue_physics(self) -> list[Finding]:
        """Where training would follow another machine than the one that was written."""
        if self._too_wide:
            return []
        return self._swallowed or [
            *coarse_readings(self.world, self.survey),
            *untrue_mirror(self.world, self.recipe, self.survey),
        ]

    @cached_property
    def unreached(self) -> list[Finding]:
        # Motion that is rounded away may leave the cost flat, and is then the real cause.
        recipe = self.recipe.changed(episode=self.episode)
        found = list(unreached_actions(self.world, recipe, self.survey, self._slopes))
        return [] if found and self._swallowed else found

    @cached_property
    def live_outputs(self) -> dict[int, np.ndarray]:
        return live_outputs(self.survey, self._slopes)

    @property
    def has_flat_cost(self) -> bool:
        return not self._slopes[0].any()

    @cached_property
    def has_dead_band(self) -> bool:
        return not self._built_in and ignores_a_nudge(self.survey)

    def refuse_untrue_physics(self, watcher: Watcher) -> None:
        for finding in filter(None, [self._too_wide, *self.untrue_physics]):
            if finding.fatal:
                raise SpikeloopError(finding.message)
            watcher.warned(finding.message)

    def warn_of_declared_sizes(self, watcher: Watcher) -> None:
        for finding in misdeclared_readings(self.world, self._asked, self.survey):
            if finding.fatal:
                watcher.warned(finding.message)

    def refuse_unlearnable(self, first_gradient_spoiled: bool, watcher: Watcher) -> None:
        for finding in poor_starts(self.world, self.survey):
            watcher.warned(finding.message)
        if first_gradient_spoiled and self.non_finite:
            raise SpikeloopError(self.non_finite[0].message)
        # Some actions may matter only in states that the others have to learn to reach.
        if len(self.unreached) == len(self.world.actions):
            raise SpikeloopError(self.unreached[0].message)
        for finding in (*self.non_finite, *self.unreached):
            watcher.warned(finding.message)

    @cached_property
    def _slopes(self) -> np.ndarray:
        return action_slopes(self.world, self._asked, self.survey)

    @cached_property
    def _too_wide(self) -> Finding | None:
        return range_too_wide(self.world, self.survey)

    @cached_property
    def _swallowed(self) -> list[Finding]:
        return list(swallowed_motion(self.world, self._asked, self.survey))
