"""One table of model families, each beside a hand-written state-space twin."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace

import numpy as np
from oracle import System, input_driven, noise_driven
from scipy.linalg import block_diag

import symgen
from symgen.spec.schema import from_table


def spec(equations, noise, parameters, inputs=(), outputs=("y",), hold="zoh"):
    """A model whose parameters are positive, except those that start with a minus sign."""
    table = {
        "outputs": list(outputs),
        "inputs": {name: {"hold": hold} for name in inputs},
        "equations": equations,
        "noise": {
            name: {"variance" if name[0] == "v" else "intensity": level} for name, level in noise.items()
        },
        "parameters": {name.lstrip("-"): {} if name[0] == "-" else {"min": 0} for name in parameters.split()},
    }
    return symgen.Model(from_table(table, "test"))


@dataclass
class Family:
    make: Callable
    theta: dict
    twin: Callable
    dt: float = 0.1
    options: dict = field(default_factory=dict)
    judged: tuple = ()  # what the data determine, if not every free parameter
    stationary: bool = True

    @cached_property
    def model(self):
        return self.make()

    @property
    def free_start(self):
        return bool(self.model.spec.inputs) or not self.stationary

    def system(self, theta=None):
        return self.twin(SimpleNamespace(**(theta or self.theta)))

    def record(self, t, seed=0):
        inputs = len(self.model.spec.inputs)
        u = np.repeat(np.random.default_rng(seed + 99).normal(size=(len(t) // 3 + 1, inputs)), 3, 0)[: len(t)]
        u = u if inputs else None
        return self.system().simulate(t, u, seed, not self.free_start), u


def modes(rows, R):
    """Rows of wn, zeta, intensity and the weight in each output."""
    A = block_diag(*([[0, 1], [-(wn**2), -2 * zeta * wn]] for wn, zeta, *_ in rows))
    W = block_diag(*(np.diag([0, wn**4 * Q]) for wn, _, Q, *_ in rows))
    return System(A, np.kron(np.array(rows)[:, 3:].T, [1, 0]), R, W=W)


def box_jenkins(p):
    A, W = np.diag([-1 / p.tau, -p.f0]), np.diag([0, p.e0**2])
    return System(A, [1, 1], p.R_d, W=W, B=[p.K / p.tau, 0], delays=p.L, hold="foh")


def building(p):
    A = [[-(1 / p.Ro + 1 / p.Ri) / p.Cw, 1 / p.Ri / p.Cw], [1 / p.Ri / p.Ci, -1 / p.Ri / p.Ci]]
    B = np.diag([1 / p.Ro / p.Cw, 1 / p.Ci])
    return System(A, [0, 1], p.sigma_v**2, W=np.diag([p.sigma_w**2, 0]), B=B)


def two_lags(a, b):
    return Family(
        lambda: spec({"y": "K/((tau1*s + 1)*(tau2*s + 1))*u + v"}, {"v": "R"}, "-K tau1 tau2 R", "u"),
        {"K": 2, "tau1": a, "tau2": b, "R": 1e-3},
        lambda p: input_driven([p.K], np.polymul([p.tau1, 1], [p.tau2, 1]), p.R),
        judged=() if abs(a / b - 1) > 0.1 else ("K", "R"),
    )


ZOH = {"hold": "zoh"}
FAMILIES = {
    "first_order": Family(
        lambda: symgen.load("first_order"),
        {"c0": 2, "a0": 1.5, "R_d": 0.05},
        lambda p: noise_driven([p.c0], [1, p.a0], p.R_d),
    ),
    "second_order": Family(
        lambda: symgen.load("second_order"),
        {"c0": 3, "a0": 9, "a1": 0.8, "R_d": 0.01},
        lambda p: noise_driven([p.c0], [1, p.a1, p.a0], p.R_d),
    ),
    "critical_damping": Family(
        lambda: symgen.load("oscillator"),
        {"gain": 1, "wn": 2, "zeta": 1, "R_d": 1e-3},
        lambda p: noise_driven([p.gain * p.wn**2], [1, 2 * p.zeta * p.wn, p.wn**2], p.R_d),
    ),
    "order_4_with_zeros": Family(
        lambda: symgen.tf(poles=4, zeros=2),
        {"c0": 4, "c1": 0.5, "c2": 1, "a0": 9, "a1": 2.4, "a2": 10.12, "a3": 0.8, "R_d": 0.01},
        lambda p: noise_driven([p.c2, p.c1, p.c0], [1, p.a3, p.a2, p.a1, p.a0], p.R_d),
        dt=0.3,
    ),
    "three_modes": Family(
        lambda: symgen.modal(3),
        {"wn1": 2, "zeta1": 0.05, "shape1_1": 1, "wn2": 5, "zeta2": 0.1, "shape2_1": 0.7}
        | {"wn3": 11, "zeta3": 0.04, "shape3_1": 0.5, "R1": 0.01},
        lambda p: modes(
            [
                (p.wn1, p.zeta1, 4 * p.zeta1 / p.wn1, p.shape1_1),
                (p.wn2, p.zeta2, 4 * p.zeta2 / p.wn2, p.shape2_1),
                (p.wn3, p.zeta3, 4 * p.zeta3 / p.wn3, p.shape3_1),
            ],
            p.R1,
        ),
    ),
    "two_channels": Family(
        lambda: symgen.modal(2, 2),
        {"wn1": 2, "zeta1": 0.05, "shape1_1": 1, "shape1_2": 0.4, "wn2": 7, "zeta2": 0.1}
        | {"shape2_1": 0.7, "shape2_2": -0.6, "R1": 0.01, "R2": 0.03},
        lambda p: modes(
            [
                (p.wn1, p.zeta1, 4 * p.zeta1 / p.wn1, p.shape1_1, p.shape1_2),
                (p.wn2, p.zeta2, 4 * p.zeta2 / p.wn2, p.shape2_1, p.shape2_2),
            ],
            [p.R1, p.R2],
        ),
    ),
    "inertial_noise": Family(
        lambda: symgen.load("inertial_noise"),
        {"N": 0.1, "sigma": 0.5, "tau": 1.0, "K": 0.1},
        lambda p: System(
            np.diag([-1 / p.tau, 0]), [1, 1], p.N**2 / 0.1, np.diag([2 * p.sigma**2 / p.tau, p.K**2])
        ),
        stationary=False,
    ),
    "delay_of_2.4_samples": Family(
        lambda: symgen.load("first_order_delay"),
        {"K": -1.7, "tau": 0.6, "L": 0.24, "R_d": 1e-3},
        lambda p: input_driven([p.K], [p.tau, 1], p.R_d, p.L),
        options=ZOH,
    ),
    "interpolated_delay": Family(
        lambda: symgen.load("second_order_delay"),
        {"K": 1.2, "wn": 4, "zeta": 0.3, "L": 0.13, "R_d": 1e-3},
        lambda p: input_driven([p.K * p.wn**2], [1, 2 * p.zeta * p.wn, p.wn**2], p.R_d, p.L, "foh"),
        options={"hold": "foh"},
    ),
    "integrator": Family(
        lambda: symgen.load("integrating"),
        {"K": 0.8, "tau": 0.5, "L": 0.07, "R_d": 1e-3},
        lambda p: input_driven([p.K], [p.tau, 1, 0], p.R_d, p.L),
        options=ZOH,
    ),
    "feedthrough": Family(
        lambda: symgen.tf(poles=1, zeros=1, input=True, delay=True, hold="foh"),
        {"c0": 3, "c1": -0.5, "a0": 2, "L": 0.16, "R_d": 1e-3},
        lambda p: input_driven([p.c1, p.c0], [1, p.a0], p.R_d, p.L, "foh"),
    ),
    "noise_with_the_input": Family(
        lambda: symgen.tf(poles=2, zeros=0, input=True, hold="foh", disturbance="input"),
        {"c0": 8, "a0": 9, "a1": 1.5, "Q": 0.02, "R_d": 0.01},
        lambda p: input_driven([p.c0], [1, p.a1, p.a0], p.R_d, hold="foh", Q=p.Q),
    ),
    "own_noise_filter": Family(
        lambda: symgen.tf("K*exp(-L*s)/(tau*s + 1)", input=True, hold="foh", disturbance=1),
        {"K": 2, "L": 0.33, "tau": 0.4, "e0": 0.3, "f0": 0.8, "R_d": 0.01},
        box_jenkins,
    ),
    "equal_time_constants": two_lags(0.5, 0.5),
    "time_constants_1e-9_apart": two_lags(0.5, 0.5 + 1e-9),
    "pole_times_dt_of_50": two_lags(0.7, 0.002),
    "picofarad": Family(
        lambda: spec({"y": "u/(R*C*s + 1) + v"}, {"v": "R_d"}, "R C R_d", "u"),
        {"R": 1e3, "C": 1e-12, "R_d": 1e-4},
        lambda p: input_driven([1], [p.R * p.C, 1], p.R_d),
        dt=2e-10,
        options={"fixed": {"R": 1e3}, "bounds": {"C": (1e-13, 1e-11)}},
    ),
    "feedback": Family(
        lambda: spec(
            {"e": "r - x", "x": "K*(s + b)/s * 1/(s + a) * e", "y": "x + v"}, {"v": "R"}, "K b a R", "r"
        ),
        {"K": 3, "b": 2, "a": 0.7, "R": 1e-3},
        lambda p: input_driven([p.K, p.K * p.b], [1, p.a + p.K, p.K * p.b], p.R),
    ),
    "dc_motor": Family(
        lambda: symgen.load("dc_motor"),
        {"R": 2, "L": 0.01, "K": 0.05, "J": 2e-5, "b": 2e-4, "R_i": 1e-5, "R_omega": 0.01},
        lambda p: System(
            [[-p.R / p.L, -p.K / p.L], [p.K / p.J, -p.b / p.J]], np.eye(2), [p.R_i, p.R_omega], B=[1 / p.L, 0]
        ),
        dt=2e-3,
        options=ZOH,
    ),
    "building": Family(
        lambda: symgen.load("building"),
        {"Ro": 2, "Ri": 0.5, "Cw": 3, "Ci": 0.8, "sigma_w": 0.05, "sigma_v": 0.02},
        building,
        options=ZOH,
    ),
    "shared_factor_and_velocity": Family(
        lambda: spec(
            {"y": "g/(s^2 + a*s + b)*w + v1", "z": "k*s/(s^2 + a*s + b)*w + v2"},
            {"w": "1", "v1": "R1", "v2": "R2"},
            "g k a b R1 R2",
            outputs="yz",
        ),
        {"g": 3, "k": 2, "a": 1, "b": 8, "R1": 0.01, "R2": 0.02},
        lambda p: System([[0, 1], [-p.b, -p.a]], np.diag([p.g, p.k]), [p.R1, p.R2], np.diag([0, 1])),
    ),
    "common_sample_noise": Family(
        lambda: spec(
            {"x": "g/(s + a)*w", "y": "x + v + v1", "z": "x/(tau*s + 1) + v + v2"},
            {"w": "1", "v": "R", "v1": "R1", "v2": "R2"},
            "g a tau R R1 R2",
            outputs="yz",
        ),
        {"g": 1, "a": 0.8, "tau": 0.5, "R": 0.05, "R1": 0.04, "R2": 0.03},
        lambda p: System(
            [[-p.a, 0], [1 / p.tau, -1 / p.tau]], np.eye(2), p.R + np.diag([p.R1, p.R2]), np.diag([p.g**2, 0])
        ),
    ),
}
FAMILIES["pole_times_dt_of_50"].options = {"fixed": {"tau2": 0.002}}
