"""Every family is recovered from records that independent code simulated."""

import numpy as np
import pytest
from families import FAMILIES


@pytest.mark.parametrize("name", FAMILIES)
def test_from_a_rough_start(name):
    family = FAMILIES[name]
    y, u = family.record(np.arange(4000) * family.dt, seed=3)
    fixed = family.options.get("fixed", {})
    start = {
        key: value * (0.85, 1.2)[k % 2]
        for k, (key, value) in enumerate(family.theta.items())
        if key not in fixed
    }
    fit = family.model.fit(y + 5, u=u, dt=family.dt, start=start, **family.options)
    for key in family.judged or start:
        assert abs(fit.params[key] - family.theta[key]) < 4 * fit.stderr[key] < 2 * abs(family.theta[key]), (
            key
        )
    cost = family.model.objective(y + 5, u=u, dt=family.dt, **family.options)
    assert fit.loglike == pytest.approx(-cost(fit.params).value, abs=1e-7)
