"""Write the high-precision reference values beside this file.

Usage: python make_reference.py [second_order] [higher_order]

No closed form of the method is used: the model is discretised with Van Loan's
block exponential, the Riccati equation is solved by doubling, and derivatives
are central differences. Arithmetic carries 60 digits plus 60 guard digits,
because fast-sampled high orders lose dozens of digits in the star basis.
"""

import json
import sys
from pathlib import Path

import mpmath as mp

DIGITS, GUARD, SHOWN = 60, 60, 20
OUT = Path(__file__).parent
DIFFERENTIATED = ("Phi_star", "L_star", "K_star", "innovation_variance")

# name, (c0..cm), (a0..a_{n-1}), Q, R_d, T. The decimal strings are exact.
SECOND_ORDER = [
    ("underdamped", "1", "1 0.4", "1", "0.01", "0.5"),
    ("underdamped_high_noise_negative_gain", "-3", "9 1.8", "0.5", "2", "0.1"),
    ("slow_sampling_wnT_2", "4", "4 1.2", "0.7", "0.05", "1"),
    ("fast_sampling_wnT_1e-2", "1", "1 0.4", "1", "0.01", "0.01"),
    ("fast_sampling_wnT_1e-4", "1", "1 0.4", "1", "0.01", "0.0001"),
    ("critically_damped", "2", "1 2", "1", "0.01", "0.3"),
    ("zeta_1_minus_1e-9", "2", "1 1.999999998", "1", "0.01", "0.3"),
    ("zeta_1_plus_1e-9", "2", "1 2.000000002", "1", "0.01", "0.3"),
    ("overdamped_zeta_2", "5", "4 8", "2", "0.02", "0.1"),
    ("overdamped_stiff_zeta_20", "1", "1 40", "1", "0.0001", "0.5"),
    ("zeta_1e-6", "1", "1 0.000002", "1", "0.1", "0.2"),
    ("zeta_1e-6_wnT_1e-3", "1", "1 0.000002", "1", "0.1", "0.001"),
    # 10 m of 26 AWG pair: 2.8 ohm, 6 uH, 10 nS, 500 pF through (10), to 16 digits
    (
        "cable_26awg_10m_si",
        "3.333333333333333e14",
        "3.333333426666667e14 466686.6666666667",
        "1e-9",
        "1e-4",
        "1e-8",
    ),
]
HIGHER_ORDER = [
    ("order1", "3", "2", "0.5", "0.04", "0.1"),
    # (1 - 2s) / (s (s^2 + s + 4))
    ("order3_integrator_nonminimum_phase", "1 -2", "0 4 1", "1", "0.01", "0.2"),
    # (2 + s) / (s + 1)^3
    ("order3_triple_pole", "2 1", "1 3 3", "1", "0.001", "0.25"),
    # (s^2 + 0.5s + 4) / ((s^2 + 0.2s + 1)(s^2 + 0.6s + 9))
    ("order4_two_modes_with_zeros", "4 0.5 1", "9 2.4 10.12 0.8", "1", "0.01", "0.3"),
    ("order4_fast_sampling", "4 0.5 1", "9 2.4 10.12 0.8", "1", "0.01", "0.001"),
    # (s + 1)(s + 3)(s + 6) / ((s^2 + s + 1)^2 (s^2 + 0.4s + 4))
    ("order6_repeated_complex_pair", "18 27 10 1", "4 8.4 13.8 11.2 7.8 2.4", "1", "0.01", "0.2"),
    # (s^2 + 2s + 5) / ((s^2+0.2s+1)(s^2+0.4s+4)(s^2+0.6s+9)(s^2+0.8s+16))
    (
        "order8_four_modes_fast_sampling",
        "5 2 1",
        "576 240 853.6 207.92 289.1984 40.4 31.4 2",
        "10000",
        "0.0001",
        "0.01",
    ),
]


def close(x, y):
    return mp.mnorm(x - y, 1) <= mp.mpf(10) ** -DIGITS * mp.mnorm(y, 1)


def observable_form(c, a):
    """F and Gamma of the continuous observable form."""
    n = len(a)
    F, b = mp.zeros(n), mp.zeros(n, 1)
    for k in range(n):
        F[n - 1, k] = -a[k]
        if k:
            F[k - 1, k] = 1
        ck = c[n - 1 - k] if n - 1 - k < len(c) else 0
        b[k] = ck - sum(a[n - j] * b[k - j] for j in range(1, k + 1))
    return F, b


def riccati(Phi, W, R):
    """Predicted covariance for H = [1 0 .. 0], by doubling."""
    n = Phi.rows
    A, G, P = Phi.T, mp.zeros(n), W
    G[0, 0] = 1 / R
    for _ in range(100):
        X = mp.inverse(mp.eye(n) + G * P)
        AX = A * X
        step = A.T * P * X * A
        A, G, P = AX * A, G + AX * G * A.T, P + step
        if mp.mnorm(step, 1) <= mp.eps * mp.mnorm(P, 1):
            return (P + P.T) / 2
    raise ArithmeticError("doubling did not converge")


def model(c, a, Q, R, T):
    """Every tabulated quantity at one parameter point, with identity checks."""
    n = len(a)
    F, b = observable_form(c, a)
    W = b * b.T * Q
    block = mp.zeros(2 * n)
    block[:n, :n], block[:n, n:], block[n:, n:] = -F, W, F.T
    E = mp.expm(block * T)
    Phi = E[n:, n:].T
    Qd = Phi * E[:n, n:]
    Qd = (Qd + Qd.T) / 2
    assert close(F * Qd + Qd * F.T + W, Phi * W * Phi.T)
    Ld = mp.cholesky(Qd)
    M, row = mp.zeros(n), mp.eye(n)[0, :]
    for k in range(n):
        M[k, :], row = row, row * Phi
    Phi_star = mp.zeros(n)
    for k in range(n - 1):
        Phi_star[k, k + 1] = 1
    Phi_star[n - 1, :] = row * mp.inverse(M)
    assert close(Phi_star * M, M * Phi)
    L_star = M * Ld
    P = M * riccati(Phi, Qd, R) * M.T
    S = P[0, 0] + R
    K = P[:, 0] / S
    assert close(Phi_star * (P - K * P[0, :]) * Phi_star.T + L_star * L_star.T, P)
    return {
        "Gamma": b,
        "Phi_d": Phi,
        "Q_d": Qd,
        "L_d": Ld,
        "M": M,
        "Phi_star": Phi_star,
        "L_star": L_star,
        "P_star": P,
        "K_star": K,
        "innovation_variance": mp.matrix([S]),
    }


def text(key, x):
    def one(v):
        return mp.nstr(v, SHOWN, strip_zeros=False, min_fixed=0, max_fixed=0) if v else "0"

    if key == "innovation_variance":
        return one(x[0])
    if key in ("Gamma", "K_star"):
        return [one(v) for v in x]
    return [[one(v) for v in row] for row in x.tolist()]


def case(name, c, a, Q, R, T):
    c, a = c.split(), a.split()
    m, n = len(c) - 1, len(a)
    names = [f"c{k}" for k in range(m + 1)] + [f"a{k}" for k in range(n)] + ["Q", "R_d"]
    theta = [mp.mpf(v) for v in c + a + [Q, R]]

    def at(t):
        return model(t[: m + 1], t[m + 1 : -2], t[-2], t[-1], mp.mpf(T))

    out = {"name": name, "n": n, "m": m, "parameters": names, "theta": c + a + [Q, R], "T": T}
    out.update({key: text(key, x) for key, x in at(theta).items()})
    out.update({"d_" + key: {} for key in DIFFERENTIATED})
    for r, parameter in enumerate(names):
        h = (abs(theta[r]) or 1) * mp.mpf(10) ** -30
        up, down = (at(theta[:r] + [theta[r] + s] + theta[r + 1 :]) for s in (h, -h))
        for key in DIFFERENTIATED:
            d = up[key] - down[key]
            for i in range(d.rows):
                for j in range(d.cols):  # a change at rounding level is an exact zero
                    if abs(d[i, j]) < mp.mpf(10) ** -75 * abs(up[key][i, j]):
                        d[i, j] = 0
            out["d_" + key][parameter] = text(key, d / (2 * h))
    return out


def main():
    tables = {"second_order": SECOND_ORDER, "higher_order": HIGHER_ORDER}
    mp.mp.dps = DIGITS + GUARD
    OUT.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or tables:
        blocks = []
        for spec in tables[name]:
            lines = (f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in case(*spec).items())
            blocks.append(" {\n" + ",\n".join(lines) + "\n }")
        (OUT / f"{name}.json").write_text('{"cases": [\n' + ",\n".join(blocks) + "\n]}\n")


if __name__ == "__main__":
    main()
