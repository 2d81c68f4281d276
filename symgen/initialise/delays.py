"""Find the inputs' delays, to the nearest sample."""

from collections.abc import Callable

import numpy as np

from symgen.initialise.blackbox import Response

Delays = tuple[int, ...]
KEPT = 4


def _peak(response: Response, k: int) -> int:
    """The lag at which a regularised impulse response from input k is largest."""
    U, Y, samples = response.U[0][k], response.Y[0], response.runs[0].y.shape[1]
    power = abs(U) ** 2
    ratio = np.zeros((len(Y), samples // 2 + 1), complex)
    ratio[:, 1 : 1 + len(U)] = Y * U.conj() / (power + power.mean() + 1e-300)
    impulse = np.roll(abs(np.fft.irfft(ratio, samples)), shift := response.delays[k], 1)[
        :, : max(3 * samples // 4, shift)
    ]
    return int((impulse / (impulse.mean(axis=1, keepdims=True) + 1e-300)).max(axis=0).argmax())


def likely_delays(
    response: Callable[[Delays], Response], known: Delays, late: list[int], order: int
) -> list[Delays]:
    """The best few sets of delays for the inputs in `late`, judged by a black-box fit of this order.

    A response begins some time before its peak, so the trials lie thickest just before that and just after 0.
    """
    costs: dict[Delays, float] = {}
    best = known

    def attempt(k: int, delay: int) -> None:
        delays = (*best[:k], delay, *best[k + 1 :])
        if delay >= 0 and delays not in costs:
            costs[delays] = response(delays).equations.fit_order(order).cost

    run = response(known).runs[0]
    earlier = run.u.shape[1] - run.y.shape[1]  # outputs are left out for about as long as the longest delay
    for k in late * min(len(late), 2):
        peak = _peak(response((*known[:k], earlier, *known[k + 1 :])), k)
        steps = {int(1.7**power) for power in range(40) if 1.7**power <= peak + 2}
        for delay in sorted({0, peak, peak + 1} | steps | {peak - step for step in steps}):
            attempt(k, delay)
        best = min(costs, key=costs.__getitem__)
        step = max(min(best[k], abs(peak - best[k])) // 3, 1)
        while step:
            attempt(k, best[k] - step)
            attempt(k, best[k] + step)
            last, best = best, min(costs, key=costs.__getitem__)
            step = step if best != last and len(costs) < 100 * len(late) else step // 2
    # A black box has zeros that can stand in for some delay, so the longer neighbour is always worth a try.
    longer = tuple(delay + (k in late) for k, delay in enumerate(best))
    return list(dict.fromkeys([best, longer, *sorted(costs, key=costs.__getitem__)[:KEPT], known]))
