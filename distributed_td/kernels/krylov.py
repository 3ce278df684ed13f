"""Solving x = b + P x by sweeps, for chains so well connected that elimination would fill in."""

import numpy as np

from distributed_td.kernels.jit import inline, kernel
from distributed_td.kernels.planning import Chain, expect


@kernel
def residual(chain: Chain, b: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """b + P x − x, from differences of x, which keeps it accurate as γ nears 1."""
    for state in range(len(x)):
        total = b[state] - chain.leak[state] * x[state]
        for entry in range(chain.offsets[state], chain.offsets[state + 1]):
            total += chain.weights[entry] * (x[chain.targets[entry]] - x[state])
        out[state] = total


@kernel
def sweep(chain: Chain, b: np.ndarray, x: np.ndarray) -> tuple[float, float]:
    """One Gauss–Seidel sweep of x ← b + P x. An empty `b` stands for zeros.

    Returns the sum of the changes, and the size of the largest.
    """
    entry, moved, most = np.uint64(0), 0.0, 0.0
    for state in range(len(x)):
        total, end = b[state] if len(b) else 0.0, chain.offsets[state + 1]
        while entry < end:
            expect(chain, entry, x)
            total += chain.weights[entry] * x[chain.targets[entry]]
            entry += np.uint64(1)
        change = total - x[state]
        x[state] = total
        moved += change
        most = abs(change) if abs(change) > most else most
    return moved, most


@inline
def _shadow(state: int) -> float:
    """A fixed, irregular vector, which is cheaper to compute than to store."""
    return np.float64(np.int32(state * 0x9E3779B1)) + 2.0**30


@kernel
def bicgstab(chain: Chain, work: np.ndarray, target: float, patience: int) -> float:
    """Van der Vorst's BiCGSTAB on x − sweep(x) = r, until no entry of the residual tops `target`.

    `work` has five rows: x (zeros at first), r, and scratch. Gives up after `patience` steps in
    which the residual has not halved. Returns its largest entry.
    """
    x, r, p, ap, ar = work[0], work[1], work[2], work[3], work[4]
    nothing = x[:0]
    rho, record, waited = 0.0, np.inf, 0
    for i in range(len(x)):
        p[i] = ap[i] = r[i]
        rho += _shadow(i) * r[i]
    while True:
        sweep(chain, nothing, ap)
        along = 0.0
        for i in range(len(x)):
            ap[i] = p[i] - ap[i]
            along += _shadow(i) * ap[i]
        alpha = rho / along if along else 0.0
        for i in range(len(x)):
            r[i] = ar[i] = r[i] - alpha * ap[i]
        sweep(chain, nothing, ar)
        overlap = square = 0.0
        for i in range(len(x)):
            image = r[i] - ar[i]
            overlap += image * r[i]
            square += image * image
        omega = overlap / square if square else 0.0
        previous, rho, size = rho, 0.0, 0.0
        for i in range(len(x)):
            x[i] += alpha * p[i] + omega * r[i]
            r[i] -= omega * (r[i] - ar[i])
            rho += _shadow(i) * r[i]
            size = abs(r[i]) if abs(r[i]) > size else size
        if not abs(rho) < np.inf:
            return np.inf
        waited += 1
        if size < 0.5 * record:
            record, waited = size, 0
        if size <= target or waited > patience or previous * omega == 0:
            return size
        beta = rho / previous * alpha / omega
        for i in range(len(x)):
            p[i] = ap[i] = r[i] + beta * (p[i] - omega * ap[i])
