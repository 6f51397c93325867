"""What a fit tells the user about the model and the log, in sentences."""

from collections.abc import Sequence

import numpy as np

from spikeloop.fitting.estimator import Outcome

SPARSE = 1.5
"""In steps between rows."""


def misfit_of(poor: Sequence[str], patterned: Sequence[str], wandering: bool) -> list[str]:
    """One problem or none, from the readings that are poorly predicted and those with patterned errors."""
    signs = []
    if poor:
        signs.append(f"it predicts {', '.join(poor)} far worse than the noise would allow")
    if patterned:
        signs.append(f"its errors in {', '.join(patterned)} follow a pattern")
    if wandering:
        signs.append("the values did not settle")
    advice = (
        "The values may be further off than their intervals say. Check the log's units and signs, fit "
        "action_delay or further parameters too, or add what the world lacks, such as friction or finer "
        "steps."
    )
    return [f"The model does not fit the log: {', and '.join(signs)}. {advice}"] if signs else []


def notes_on(outcome: Outcome) -> list[str]:
    """What the fit assumed or left out."""
    notes, episodes = [], [each.episode for each in outcome.trajectories]
    if len(episodes) > 1:
        notes.append(f"The log was taken as {len(episodes)} episodes, each from a state of its own.")
    logged = sum(np.count_nonzero(each.samples.counts[: each.fitted_steps]) for each in episodes)
    if outliers := logged - sum(each.tracked.used.sum() for each in outcome.trajectories):
        notes.append(f"Values that were taken for outliers: {outliers:,}.")
    if (spacing := max(each.spacing for each in episodes)) > SPARSE:
        notes.append(
            f"The rows are {spacing:.3g} steps apart, and the actions were taken to "
            f"{'change evenly' if outcome.guess.blend else 'hold'} between them. If the machine's did not, "
            "the values may be further off than their intervals say."
        )
    elif outcome.guess.blend:
        notes.append("The actions seem to have changed between the rows. Log each that the controller sends.")
    return notes
