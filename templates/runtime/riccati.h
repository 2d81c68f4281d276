/* ---- The steady-state filter (26) to (30) and its sensitivities ----
 *
 * Outputs are taken one after another, so each has its own gain K and innovation variance S.
 */
#pragma once
#include "series.h"

typedef struct {
    continuous model;
    transition even;           /* over the run's own interval */
    dual R[OUTPUTS];           /* the model's, plus a typical yerr^2 */
    matrix P, closed;          /* the predicted covariance; Phi (I - K H) */
    matrix information;        /* what one sample tells of the state before it */
    matrix stationary;
    dual K[OUTPUTS][STATES], S[OUTPUTS];
} steady_filter;

/* Take a sample of every output. `columns` holds the columns of a matrix A, which becomes (I - K H) A. */
ROUTINE int measure_all(steady_filter *d, matrix P, matrix columns) {
    memset(d->information, 0, sizeof d->information);
    EACH(j, OUTPUTS) {
        dual seen[STATES];
        d->S[j] = update_covariance(&d->model, j, d->R[j], P, d->K[j]);
        if (!(d->S[j][0] > 0 && d->S[j][0] < 1e300)) return SG_NO_VARIANCE;
        const dual inverse = reciprocal(d->S[j]);
        EACH(i, STATES) seen[i] = observe(&d->model, j, columns[i]);
        EACH(i, STATES) update_state(d->K[j], -seen[i], columns[i]);
        EACH(i, STATES) EACH(k, STATES) d->information[i][k] += mul(mul(seen[i], inverse), seen[k]);
    }
    return SG_OK;
}

/* One step of (29) from d->P, into `next`; it also sets the gains and the closed loop. */
ROUTINE int riccati_step(steady_filter *d, matrix next) {
    matrix columns;
    memcpy(next, d->P, sizeof d->P);
    EACH(i, STATES) EACH(k, STATES) columns[i][k] = constant(i == k);
    const int status = measure_all(d, next, columns);
    predict_covariance(d->even.phi_minus_I, d->even.Q, next);
    EACH(i, STATES) {
        predict_state(d->even.phi_minus_I, columns[i]);
        EACH(k, STATES) d->closed[k][i] = columns[i][k];
    }
    return status;
}

/* The value of P by doubling. The filtered covariance solves X = C + A (I + X J)^-1 X A', where A, C and J
 * describe a time step and then a measurement: in this form nothing divides by R. `extra_noise` is added
 * to every state, so that the gain stabilises poles that no real noise reaches. */
ROUTINE int double_riccati(steady_filter *d, double extra_noise) {
    matrix columns;
    plain A, C, J, M, X, Y, mirror;
    memcpy(d->P, d->even.Q, sizeof d->P);
    EACH(i, STATES) EACH(k, STATES) columns[i][k] = d->even.phi_minus_I[k][i] + constant(i == k);
    EACH(i, extra_noise > 0 ? STATES : 0) {
        dual x[STATES];
        double seen = 0;
        memcpy(x, columns[i], sizeof x);
        EACH(lag, STATES) {
            EACH(j, OUTPUTS) seen += pow(observe(&d->model, j, x)[0], 2) / (d->R[j][0] + 1e-300);
            predict_state(d->even.phi_minus_I, x);
        }
        if (seen > 0) d->P[i][i][0] += extra_noise / seen;
    }
    const int status = measure_all(d, d->P, columns);
    if (status) return status;
    values_of(columns, mirror), values_of(d->P, C), values_of(d->information, J);
    plain_transpose(mirror, A);
    for (int steps = 0, moving = 1; moving && steps < 46; steps++) {
        resolvent(C, J, M, 0);
        plain_transpose(A, mirror);
        plain_product(J, M, Y), plain_product(Y, A, Y), plain_product(mirror, Y, Y);
        plain_product(A, M, M);
        plain_product(M, C, X), plain_product(X, mirror, X);
        plain_product(M, A, A);
        moving = 0;
        EACH(i, STATES) moving |= X[i][i] > 1e-15 * C[i][i];
        EACH(i, STATES) EACH(k, STATES) C[i][k] += (X[i][k] + X[k][i]) / 2, J[i][k] += (Y[i][k] + Y[k][i]) / 2;
    }
    EACH(i, STATES) EACH(k, STATES) d->P[i][k] = constant(C[i][k]);
    predict_covariance(d->even.phi_minus_I, d->even.Q, d->P);
    return SG_OK;
}

/* Newton's method on the Riccati equation. The step solves the Lyapunov equation dP = Ac dP Ac' + X, so it
 * polishes the value of P and yields its derivatives at once. `memory` is that of the closed loop; if it is
 * not 0 on entry, the value of P is known to be right. */
ROUTINE int polish_riccati(steady_filter *d, int64_t *memory) {
    const int known = *memory != 0;
    double floor[STATES], last = INFINITY;
    EACH(i, STATES) floor[i] = 1e-6 * d->P[i][i][0] + 1e-300;
    for (int steps = 0;; steps++) {
        matrix X;
        plain loop;
        double change = 0;
        EACH(i, STATES) EACH(k, STATES) d->P[i][k] = constant(d->P[i][k][0]);
        const int status = riccati_step(d, X);
        if (status) return status;
        if (!known && (*memory = memory_of(d->closed)) < 0) return SG_NO_STEADY_STATE;
        if (!NOISES && d->S[0][0] == d->R[0][0] && OUTPUTS == 1) return SG_OK; /* P is 0 */
        EACH(i, STATES) EACH(k, STATES) X[i][k] = known ? slopes(X[i][k]) : X[i][k] - d->P[i][k];
        values_of(d->closed, loop), fixed_gramian(loop, X, *memory);
        EACH(i, STATES) change += fabs(X[i][i][0]) / (fabs(d->P[i][i][0]) + floor[i]);
        EACH(i, STATES) EACH(k, STATES) d->P[i][k] += X[i][k];
        if (change < 1e-10 || (change < 1e-4 && change > 0.7 * last)) return riccati_step(d, X);
        if (steps == 60 || isnan(change)) return SG_NO_STEADY_STATE;
        last = change;
    }
}

/* The steady filter for one group of directions. `first` is that of group 0, or NULL if this is it. */
ROUTINE int steady_state(steady_filter *d, const steady_filter *first, int64_t *memory) {
    if (first) {
        memcpy(d->P, first->P, sizeof d->P);
        return polish_riccati(d, memory);
    }
    int status = SG_NO_STEADY_STATE;
    for (int attempt = 0; attempt < 2 && status; attempt++) {
        *memory = 0;
        status = double_riccati(d, attempt ? 1e-6 : 0);
        if (!status) status = polish_riccati(d, memory);
    }
    return status;
}

/* By doubling the interval, which keeps the model's sparsity. */
ROUTINE int stationary_covariance(steady_filter *d) {
    matrix Phi, phi_minus_I;
    EACH(i, STATES) EACH(k, STATES) Phi[i][k] = d->even.phi_minus_I[i][k] + constant(i == k);
    const int64_t memory = memory_of(Phi);
    if (memory < 0 || memory >= FOREVER) return SG_NOT_STATIONARY;
    memcpy(d->stationary, d->even.Q, sizeof phi_minus_I), memcpy(phi_minus_I, d->even.phi_minus_I, sizeof phi_minus_I);
    for (int64_t left = 2 * memory - 1; left > 1; left /= 2) {
        matrix columns, moved;
        predict_covariance(phi_minus_I, d->stationary, d->stationary);
        EACH(i, STATES) EACH(k, STATES) columns[i][k] = phi_minus_I[k][i];
        EACH(i, STATES) state_change(phi_minus_I, columns[i], moved[i]);
        EACH(i, STATES) EACH(k, STATES) phi_minus_I[k][i] = 2 * columns[i][k] + moved[i][k];
    }
    return SG_OK;
}

/* The continuous model and its discretisation, for group g of the directions that `free` lists. */
ROUTINE int discrete_model(const double *theta, const int *free, int count, int g, double dt, series *s, steady_filter *d) {
    dual seeds[ROOM(PARAMETERS)];
    EACH(i, PARAMETERS) seeds[i] = constant(theta[i]);
    EACH(k, count) seeds[free ? free[k] : k] = seeded(theta[free ? free[k] : k], k, g);
    continuous_model(seeds, dt, &d->model);
    int sound = 1;
    EACH(j, OUTPUTS) sound &= (d->R[j] = d->model.R[j])[0] >= 0;
    EACH(k, NOISES) sound &= d->model.intensity[k][0] >= 0;
    EACH(c, CHANNELS) sound &= d->model.delay[c][0] >= 0 && d->model.delay[c][0] < 1e15 * dt;
    if (!sound || taylor_series(&d->model, dt, s)) return SG_UNDEFINED;
    discretise(&d->model, s, dt, &d->even);
    EACH(i, STATES) sound &= isfinite(d->even.phi_minus_I[i][i][0] + d->even.Q[i][i][0]);
    return sound ? SG_OK : SG_UNDEFINED;
}
