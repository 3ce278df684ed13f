"""Action masks, in the forms that environments give them."""

from typing import Any

import numpy as np

from distributed_td.errors import InputError


def flat_mask(mask: Any, actions: int) -> np.ndarray:
    """A boolean for each action, from one entry each or from one mask per dimension of them."""
    try:
        joint = np.ones((), bool)
        for part in map(np.asarray, mask if np.ndim(mask[0]) else [mask]):
            legal = part.astype(bool)
            if (legal != part).any():
                raise ValueError
            joint = np.logical_and.outer(joint, legal)
        return joint.reshape(actions)
    except (TypeError, ValueError, LookupError):
        raise InputError(
            f"An action mask needs a 0 or 1 for each of the {actions} actions, unlike {mask}."
        ) from None
