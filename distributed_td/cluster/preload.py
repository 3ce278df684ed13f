"""Imported by a private Ray's worker processes as they start, so that the actors load Numba while
the learner does, instead of after it has asked for them."""

import distributed_td.cluster.pool  # noqa: F401
