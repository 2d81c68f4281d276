"""A smooth estimate of the noise's spectrum from residuals, with only as much detail as they support."""

import math

import numpy as np

POOLED = 4  # the fewest lines in one estimate of the level
SLOPED, BROKEN = 6, 12  # the chi-squares that earn a power law its exponent, and a break


def _lines(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From weighted sums of 1, x, y, xx and xy: a straight line's slope, and the squares that it explains."""
    w, x, y, xx, xy = sums
    cross = xy - x * y / w
    slope = cross / (xx - x * x / w + 1e-9 * xx + 1e-300)
    return slope, y * y / w + slope * cross


def _power_laws(
    x: np.ndarray, levels: np.ndarray, lines: np.ndarray, at: np.ndarray, cuts: np.ndarray
) -> np.ndarray:
    """Fit `levels` at x = log f piece by piece, and evaluate that `at`, where each level's part starts at `cuts`."""
    y, weight = np.log(levels) + 1 / (2 * lines), lines / (1 + 1 / (2 * lines))
    result, pieces = np.empty(len(at)), [(0, len(x))]
    while pieces:
        first, end = pieces.pop()
        part, centre = slice(first, end), x[first:end].mean()
        dx, dy = x[part] - centre, y[part] - y[part].mean()
        terms = weight[part] * np.array([np.ones(end - first), dx, dy, dx * dx, dx * dy])
        left, right = terms.cumsum(1), terms[:, ::-1].cumsum(1)[:, ::-1]
        slope, explained = _lines(left)
        gains = explained[:-1] + _lines(right)[1][1:] - explained[-1]
        if gains.max(initial=0) > (chance := BROKEN + 1.5 * math.log(end - first)):
            pieces += [(first, middle := first + 1 + int(gains.argmax())), (middle, end)]
            continue
        evidence = max(explained[-1] - left[2, -1] ** 2 / left[0, -1], SLOPED)
        exponent = slope[-1] * (1 - (SLOPED / evidence) ** 2)
        size = np.average(levels[part] * np.exp(-exponent * dx), weights=lines[part])
        ratios = np.maximum(levels[part] * np.exp(-exponent * dx) / size, 1)
        if (peaks := 2 * lines[part] * (ratios - 1 - np.log(ratios))).max() > chance:  # a spectral line
            peak = first + int(peaks.argmax())
            pieces += [(a, b) for a, b in ((first, peak), (peak, peak + 1), (peak + 1, end)) if a < b]
            continue
        place = (at[cuts[first] : cuts[end]] - centre).clip(dx[0] - 1, dx[-1] + 1)
        shape = np.exp(np.clip(exponent * place, (exponent * dx).min() - 2, (exponent * dx).max() + 2))
        result[cuts[first] : cuts[end]] = size * shape
    return result


def _coherency(products: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Constant in each of some equal parts of the lines, as many as BIC chooses; or none at all."""
    outputs, total = len(products), lines.sum()
    unit, before = np.eye(outputs), lines.cumsum() - lines
    best, result, parts = 0.0, np.broadcast_to(unit, (len(lines), outputs, outputs)), 1
    while outputs > 1 and parts <= min(total / (16 * outputs), len(lines) / 2, 64):
        _, firsts, part = np.unique((before * parts // total), return_index=True, return_inverse=True)
        sums, counts = np.add.reduceat(products, firsts, 2).transpose(2, 0, 1), np.add.reduceat(lines, firsts)
        size = np.sqrt(sums.diagonal(axis1=1, axis2=2).real) + 1e-150
        share = (outputs / (counts + outputs) + 1e-6)[:, None, None]
        matrices = (1 - share) * sums / size[:, None] / size[..., None] + share * unit
        gain = (
            -counts @ np.linalg.slogdet(matrices)[1]
            - len(firsts) * outputs * (outputs - 1) * math.log(total) / 2
        )
        if gain > best:
            best, result = gain, matrices[part]
        parts *= 2
    return result.transpose(1, 2, 0)


def colour(f: np.ndarray, products: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """The covariance, (outputs, outputs, cells), from each cell's sums of products over so many `lines`."""
    order = f.argsort(kind="stable")
    x, products, lines = np.log(f[order]), products[..., order], lines[order]
    before = lines.cumsum() - lines
    cuts = np.unique(np.minimum(before, max(lines.sum() - POOLED, 0)) // POOLED, return_index=True)[1]
    counts = np.add.reduceat(lines, cuts)
    centres, powers = (
        np.add.reduceat(each, cuts, -1) / counts for each in (x * lines, products.diagonal().real.T)
    )
    levels = [_power_laws(centres, each + 1e-280, counts, x, np.append(cuts, len(x))) for each in powers]
    size = np.sqrt(levels)[:, None] * np.sqrt(levels)
    return (size * _coherency(products / size, lines))[..., order.argsort()]
