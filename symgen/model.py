"""A model family, and the ways to make one."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from symgen.errors import DataError, SpecError
from symgen.fit import Fit, fitted
from symgen.fitting.cost import CostFunction
from symgen.fitting.options import checked
from symgen.inference.snapshot import WHOLE, detached
from symgen.initialise.choices import stated_holds
from symgen.kernel.kernel import Kernel
from symgen.mdb import MDB, Record
from symgen.mdb.frequency import FrequencyResponse, Spectrum, joined
from symgen.mdb.record import interval
from symgen.objectives.replay import Replay
from symgen.spec import identifiability, inline
from symgen.spec.files import read_spec
from symgen.spec.schema import Spec

if TYPE_CHECKING:
    from symgen.online.tracker import Tracker
    from symgen.symbolic.derivation import Derivation


def as_records(y: Any, u: Any = None, t: Any = None, dt: Any = None, yerr: Any = None) -> Sequence[Record]:
    """The runs in whatever a user passed: arrays, a Record, an MDB or a list of Records."""
    if type(y) is np.ndarray or not (
        isinstance(y, (Record, MDB)) or (isinstance(y, (list, tuple)) and y and isinstance(y[0], Record))
    ):
        record = Record(y, u, t, dt, yerr)
        return [detached(record) if record.y.size <= WHOLE else record]
    if any(part is not None for part in (u, t, dt, yerr)):
        raise DataError("a Record brings its own u, t, dt and yerr; do not give them again")
    return [y] if isinstance(y, Record) else list(MDB(y))


def as_data(
    y: Any, u: Any = None, t: Any = None, dt: Any = None, yerr: Any = None
) -> Sequence[Record] | FrequencyResponse | Spectrum:
    """Likewise, or the measurement by frequency. A list of those counts as repeated measurements."""
    if type(y) is np.ndarray or (sweep := joined(y)) is None:
        return as_records(y, u, t, dt, yerr)
    if any(part is not None for part in (u, t, dt, yerr)):
        raise DataError(f"a {type(sweep).__name__} takes no u, t, dt or yerr")
    return sweep


class Model:
    """A family of continuous-time models. Make one with `load`, `tf` or `modal`."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.kernel = spec, Kernel(spec)

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def parameters(self) -> list[str]:
        return self.kernel.names.copy()

    def __repr__(self) -> str:
        return f"<Model {self.name}: {'; '.join(f'{e.name} = {e.text}' for e in self.spec.equations)}>"

    def derive(self) -> "Derivation":
        """The exact discrete model, the frequency response and their derivatives, in SymPy."""
        from symgen.symbolic.derivation import Derivation

        return Derivation(self.spec)

    def generate(self, folder: str | os.PathLike[str]) -> Path:
        """Write the model's own C, in time and in frequency, with headers, an example and the runtime.

        Returns the path of NAME.c, or of NAME_frequency.c if the model has no state-space form.
        """
        from symgen.export.kernel_files import write_kernel

        return write_kernel(self.derive(), Path(folder))

    def discretize(self, theta: Mapping[str, float], dt: float) -> SimpleNamespace:
        """The discrete model at these values, from the compiled kernel.

        It has F, Gamma, Phi_d, Q_d, L_d, M, Phi_star, L_star, P_star, K_star and innovation_variance, and
        `.d[name]` has their derivatives by each parameter.
        """
        arrays = self.kernel.discretize(self.kernel.vector(theta), interval(dt))
        value, *slopes = (
            SimpleNamespace(**{key: a[k] for key, a in arrays.items()}) for k in range(len(arrays["F"]))
        )
        value.d = dict(zip(self.kernel.names, slopes))
        return value

    def simulate(
        self, theta: Mapping[str, float], n: int | None = None, dt: Any = None, seed: Any = None,
        u: Any = None, t: Any = None, yerr: Any = None, hold: str | None = None,
    ) -> Record:  # fmt: skip
        """An exact sample of the model: `n` samples every `dt`, or one for each time in `t` or row of `u`.

        The noise starts stationary if the model is stable, and the response to `u` from rest. An input whose
        hold is "auto" is held, unless `hold` is given.
        """
        if n is None and t is None and u is None:
            raise SpecError("give the number of samples n, the times t or the input u")
        count = inline.whole(
            len(u if t is None else t) if n is None else n, "the number of samples", 1, 10**10
        )
        inputs = [entry.name for entry in self.spec.inputs] if u is not None and self.spec.inputs else None
        empty = np.broadcast_to(np.nan, (count, len(self.spec.outputs)))
        record = Record(empty, u, t, dt, yerr, self.spec.outputs, input_names=inputs)
        holds, rest = (
            stated_holds(self.kernel, checked({"hold": hold}).hold),
            np.zeros(self.kernel.facts.states),
        )
        record.y = Replay(self.kernel, self.kernel.vector(theta), record, holds, state=rest).simulate(
            True, seed
        )
        return record

    def objective(
        self, y: Any, u: Any = None, t: Any = None, dt: Any = None, yerr: Any = None, **options: Any
    ) -> CostFunction:
        """Minus the log-likelihood (or IPI) as a function of the parameters, with its gradient."""
        if joined(y) is not None or options.get("band") is not None or options.get("hold") == "bandlimited":
            raise SpecError(
                "objective is for whole records in time; data by frequency, and bands, belong to fit"
            )
        if (chosen := checked(options)).loss == "robust":
            raise SpecError('loss="robust" belongs to fit; give objective the cleaned records in fit.data')
        return CostFunction(self.kernel, as_records(y, u, t, dt, yerr), chosen)

    def fit(
        self, y: Any, u: Any = None, t: Any = None, dt: Any = None, yerr: Any = None, *,
        start: Mapping[str, float] | None = None, fixed: Mapping[str, float | None] | None = None,
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None, criterion: str | None = None,
        initial: str = "auto", offset: bool = True, hold: str | None = None, loss: str = "squared", band: Any = None,
        horizon: int | None = None, windows: str = "sliding", optimizer: str = "gauss-newton",
        tol: float | None = None, max_iter: int | None = None, threads: int | None = None,
        progress: Callable[[float], object] | None = None, **unknown: NoReturn,
    ) -> Fit:  # fmt: skip
        """Estimate the parameters from arrays, a Record, an MDB, a FrequencyResponse or a Spectrum.

        Args:
            start: hints for any of the parameters. None is needed.
            fixed: known values; None frees what the spec fixes.
            bounds: pairs (min, max) that replace the spec's.
            criterion: "ipi" or "ml". By default IPI in its own setting, and the likelihood elsewhere.
            initial: how each run starts: "auto", "stationary" or "estimate".
            offset: whether each output has a constant offset.
            hold: "zoh", "foh", "bandlimited" or "auto", for every input.
            band: `(low, high)`, or a list of such pairs: the frequencies to fit, in cycles per unit of time.
            loss: "squared", or "robust" to leave out outliers.
            horizon, windows: the length of IPI's windows, and "sliding" or "blocks".
            optimizer: "gauss-newton", "newton" or "gradient".
            tol, max_iter: stop when a step promises fewer nats, or after so many steps.
            threads: the most to use; all cores by default.
            progress: called with the criterion after each pass.
        """
        given = locals() | unknown
        for name in ("self", "y", "u", "t", "dt", "yerr", "unknown"):
            del given[name]
        return fitted(self.kernel, as_data(y, u, t, dt, yerr), checked(given))

    def tracker(
        self,
        start: Mapping[str, float] | Fit,
        dt: float | None = None,
        forgetting: float = 1.0,
        **options: Any,
    ) -> "Tracker":
        """The online adaptive filter, which updates the parameters as samples arrive."""
        from symgen.online.tracker import Tracker

        return Tracker(self.kernel, start, dt, forgetting, **options)


def load(source: str | os.PathLike[str]) -> Model:
    """The family with this catalogue name, or in this TOML file."""
    return Model(read_spec(source))


def tf(
    expression: Any = None, *, poles: int | None = None, zeros: int | None = None, input: bool = False,
    delay: bool = False, hold: str = "auto", disturbance: int | str | None = None,
) -> Model:  # fmt: skip
    """One transfer function: a formula in s (text or SymPy), or the general one with `poles` and `zeros`.

    White noise drives it, or a measured `input`. Then `disturbance` may add noise: "input" for white noise
    that enters with the input, or the order of a separate noise filter. A formula that is improper or not
    rational can be used only in frequency.
    """
    if expression is None:
        if poles is None:
            raise SpecError("give a formula in s, or the number of poles")
        return Model(inline.from_orders(poles, zeros or 0, input, delay, hold, disturbance))
    if poles is not None or zeros is not None or delay:
        raise SpecError("give either a formula or poles, zeros and delay; in a formula a delay is exp(-L*s)")
    if not isinstance(expression, str):
        from symgen.symbolic.formula import as_text

        expression = as_text(expression)
    model = Model(inline.from_formula(expression, input, hold, disturbance))
    if input:
        return model
    *others, intensity, variance = model.spec.parameters
    if identifiability.on_a_ridge(model.kernel.facts, len(others), range(len(others))):
        # A gain already carries the intensity.
        return Model(replace(model.spec, parameters=(*others, replace(intensity, fixed=1.0), variance)))
    return model


def modal(
    modes: int, channels: int = 1, *, input: bool = False, hold: str = "auto", sensor: str = "displacement"
) -> Model:
    """A sum of `modes` damped modes seen on `channels` outputs, driven by white noise or a measured input.

    `sensor` says what the outputs measure: "displacement", "velocity" or "acceleration".
    """
    return Model(inline.from_modes(modes, channels, input, hold, sensor))
