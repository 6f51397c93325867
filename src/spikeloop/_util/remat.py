"""What the backward pass takes from the forward one. It works out everything else again."""

from typing import TypeVar

import jax
from jax.ad_checkpoint import checkpoint_name

Values = TypeVar("Values")

NAME = "spikeloop"
POLICY = jax.checkpoint_policies.save_only_these_names(NAME)


def kept(values: Values) -> Values:
    """`values`, marked as cheaper to store for the gradient than to work out again.

    Args:
        values: A result in a world's `step` that is small but slow to find, such as the index of a search.
    """
    return checkpoint_name(values, NAME)
