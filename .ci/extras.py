"""One use of the libraries that no reader's test reaches: loky, Dask, pandas and python-control."""

import time

from distributed import LocalCluster

import symgen
from symgen.spec.files import CATALOGUE

model = symgen.tf(poles=2, zeros=1)
records = [symgen.read(CATALOGUE / "sunspots.csv", t_from=1749, t_to=1924)] * 2
with LocalCluster(
    n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
) as cluster:
    fits = symgen.fit_many(
        model, records, scheduler=cluster.scheduler_address, fixed={"R_d": 0}, criterion="ml"
    )
assert fits.to_frame()["loglike"].round(2).tolist() == [-730.98] * 2
assert len(fits[0].to_control().poles()) == 2
assert not symgen.fit_many(time.sleep, [0.2] * 10).errors  # long enough for the pool to start
