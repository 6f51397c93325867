"""What a finished run may claim, and what to try next if it failed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from spikeloop.core.goal import FINAL_ERROR
from spikeloop.core.simulated_world import reward_threshold_of
from spikeloop.core.trial import PASS_MARK, Score, Trial
from spikeloop.core.world import World
from spikeloop.training.checkpoint import Tally
from spikeloop.training.job import TrainingJob

LEAST_GAIN = 0.1
"""The share of the cost of doing nothing that must be saved, where no trial has a pass mark."""
LEAST_FALL = 0.1
"""A run was still improving if its best penalty fell by this share in its second half.

Over a shorter span every run looks finished, because the learning rate has all but decayed.
"""
NEAR_MISS = 3
"""In tolerances."""
LEAST_SMOOTHNESS = 0.1
"""Below this, the penalty on chatter is not what holds a controller back."""
HOW_TO_STATE_A_GOAL = (
    "To state a goal, give the world: def trials(self): "
    "return (spikeloop.goal(self, lambda state: ERROR, tolerance=TOLERANCE),)"
)
TRENDS = {
    True: "It was still improving in the second half of the run, so try more --updates.",
    False: "It improved by less than a tenth in the second half of the run.",
    None: "Its validations do not tell whether it was still improving.",
}


@dataclass(frozen=True)
class Verdict:
    """What was measured of a run, beside its scores. As text, it is what `spikeloop train` says of that.

    Attributes:
        has_goal: Whether a trial has a pass mark. If none has, a run with no failure may still be poor.
        cost: With no goal, the controller's cost per step.
        idle_cost: With no goal, that of doing nothing, which leaves each action at its resting value.
        idle_lost: With no goal, the share of the episodes that doing nothing loses.
        still_improving: Whether the best validation penalty fell by a tenth in the second half of the run.
            None if too few validations tell.
        no_lqr: Says why the world could not be linearised, if that was tried.
        idle_return: In a Gymnasium environment, the mean return of doing nothing.
        reward_threshold: The return at which that environment's registration calls it solved, if any.
        advice: What to try next, for a run that failed.
    """

    has_goal: bool
    cost: float | None = None
    idle_cost: float | None = None
    idle_lost: float | None = None
    still_improving: bool | None = None
    no_lqr: str | None = None
    advice: tuple[str, ...] = ()
    idle_return: float | None = None
    reward_threshold: float | None = None

    def __str__(self) -> str:
        lines = [self.no_lqr] if self.no_lqr else []
        if self.idle_return is not None:
            known = not math.isnan(self.idle_return)
            lines.append(
                f"Doing nothing returns {self.idle_return:.1f}." if known else "Doing nothing faults."
            )
            if self.reward_threshold is not None:
                lines[-1] += f" The environment counts as solved from {self.reward_threshold:g}."
            if self.still_improving:
                lines.append(TRENDS[True])
        elif not self.has_goal:
            losses = f", which loses {self.idle_lost:.1%} of the episodes" if self.idle_lost else ""
            idle = f"{self.idle_cost:.4g} for doing nothing{losses}"
            lines += [
                "This world states no goal, so nothing says whether the controller is good enough.",
                f"Its cost per step is {self.cost:.4g}, against {idle}.",
                TRENDS[self.still_improving],
                HOW_TO_STATE_A_GOAL,
            ]
        return "\n".join(lines)


class Costs(NamedTuple):
    """Results in the cost trial."""

    trained: Score
    idle: Score


class Evidence(NamedTuple):
    """What the final trials found."""

    scores: dict[str, Score]
    """What `evaluate` would give."""
    lost: dict[str, float]
    """The share of the episodes, in each trial that only a loss ends early."""
    costs: Costs | None
    """None if the world has a goal."""
    shortfall: str | None
    """Why the run fails in its trials."""
    long_run_failure: str | None
    idle_return: float | None = None
    """In an environment, that of doing nothing."""

    @property
    def failure(self) -> str | None:
        return self.shortfall or self.long_run_failure


def has_own_recipes(world: World) -> bool:
    return type(world).recipes is not World.recipes


def verdict_on(
    job: TrainingJob, tally: Tally, evidence: Evidence, lqr: Mapping[str, Score], no_lqr: str | None
) -> Verdict:
    costs = evidence.costs
    improving = None if tally.diverged else _was_improving(tally, evidence)
    # The reason for a divergence already says what to try.
    advice = _advice(job, tally, evidence, lqr) if evidence.failure and not tally.diverged else ()
    verdict = Verdict(not costs, still_improving=improving, no_lqr=no_lqr, advice=tuple(advice))
    if evidence.idle_return is not None:
        threshold = reward_threshold_of(job.world)
        return replace(verdict, has_goal=False, idle_return=evidence.idle_return, reward_threshold=threshold)
    if not costs:
        return verdict
    cost, idle_cost = (each["cost_per_step"] for each in costs)
    return replace(verdict, cost=cost, idle_cost=idle_cost, idle_lost=float(1 - costs.idle.success))


def shortfall(trials: Sequence[Trial], scores: Mapping[str, Score], costs: Costs | None) -> str | None:
    if trial := _first_missed(trials, scores):
        success, mark = scores[trial.name].success, f"{trial.pass_mark:.0%} is the pass mark"
        return f"it succeeded on {success:.1%} of the {trial.name} trial, where {mark}"
    if costs is None:
        return None
    if costs.trained.success < PASS_MARK:
        return f"it lost {1 - costs.trained.success:.1%} of its episodes"
    cost, idle = costs.trained["cost_per_step"], costs.idle["cost_per_step"]
    cheaper = cost < (idle - LEAST_GAIN * abs(idle) if math.isfinite(idle) else math.inf)
    # Doing nothing may well be cheap if it is soon lost, and saving those episodes is a gain too.
    if cheaper or (math.isfinite(cost) and costs.idle.success < costs.trained.success - LEAST_GAIN):
        return None
    return f"its cost per step is {cost:.4g}, against {idle:.4g} untrained"


def return_shortfall(trained: Score, idle: Score) -> str | None:
    """A return has no natural zero, so a gain is judged against what chance could give."""
    if trained.success < PASS_MARK:
        return f"{1 - trained.success:.1%} of its episodes faulted"
    chance = 2 * math.hypot(trained["return_std"], idle["return_std"]) / math.sqrt(trained["episodes"])
    if trained["mean_return"] <= idle["mean_return"] + chance:
        returns = trained["mean_return"], idle["mean_return"]
        return "its mean return is {:.1f}, against {:.1f} for doing nothing".format(*returns)
    return None


def _was_improving(tally: Tally, evidence: Evidence) -> bool | None:
    if tally.held_until:
        return False
    early = [penalty for update, penalty in tally.validations if update <= tally.updates / 2]
    late = [penalty for update, penalty in tally.validations if update > tally.updates / 2]
    if not (early and late):
        return None
    before, size = min(early), abs(min(early))
    if any(FINAL_ERROR in score.figures for score in evidence.scores.values()):
        # A goal's penalty is the logarithm of a large error, and falls by 0.1 when that falls by a tenth.
        size = min(size, 1)
    return min(late) < (before - LEAST_FALL * size if math.isfinite(before) else math.inf)


def _advice(job: TrainingJob, tally: Tally, evidence: Evidence, lqr: Mapping[str, Score]) -> Iterator[str]:
    """For a run that failed without diverging. The likeliest remedy comes first."""
    improving, smoothness = _was_improving(tally, evidence), job.recipe.smoothness
    quicker = f"--smoothness {smoothness / 3:.2g}" if smoothness >= LEAST_SMOOTHNESS else None
    if job.recipe.updates < (usual := job.usual_updates):
        updates = max(usual, 2 * tally.updates if improving else 0)
        yield f"It had fewer updates than the recipe's {usual}, so try --updates {updates}."
    elif improving:
        yield f"It was still improving, so try --updates {2 * tally.updates}."
    if evidence.idle_return is not None:
        yield "Run `spikeloop check`, and try another --seed, more --action-noise or a longer --horizon."
        return
    if not evidence.shortfall:
        yield "Check that the cost covers all that must stay bounded, or train with a longer --episode."
        return

    trial = _first_missed(job.world.trials(), evidence.scores)
    if trial:
        lost = evidence.lost.get(trial.name, 0)
    else:
        lost = 1 - evidence.costs.trained.success if evidence.costs else 0
    if lost > 1 - (trial.pass_mark if trial else PASS_MARK):
        other = f", or allow quicker actions with {quicker}" if quicker else ""
        yield f"As {lost:.0%} of the episodes are lost, add a cost that rises before `lost` holds{other}."
    elif trial and _is_near_miss(trial, evidence.scores[trial.name]):
        yield "It is a near miss, so try another --seed, or weigh the error more with --weights."
        if has_own_recipes(job.world) and job.recipe_name != "memory":
            yield "Against a steady error or a hidden state, try --recipe memory."
    else:
        other = f" or {quicker}" if quicker else ""
        yield f"Run `spikeloop check` on the world, and try another --seed{other}."

    if trial and trial.name in lqr and lqr[trial.name].success >= trial.pass_mark:
        yield "An LQR that sees the whole state passes, so the goal is in reach if the readings tell enough."
    # A guide is for starts that no LQR can bear, so there its failure says nothing.
    elif trial and trial.name in lqr and not job.recipe.guide:
        yield "An LQR fails too, so check that the cost is least at the goal, and that it can be reached."


def _first_missed(trials: Sequence[Trial], scores: Mapping[str, Score]) -> Trial | None:
    marked = (trial for trial in trials if trial.pass_mark)
    return next((trial for trial in marked if not scores[trial.name].success >= trial.pass_mark), None)


def _is_near_miss(trial: Trial, score: Score) -> bool:
    return score.success >= trial.pass_mark / 2 or (
        FINAL_ERROR in score.figures and score[FINAL_ERROR] < NEAR_MISS
    )
