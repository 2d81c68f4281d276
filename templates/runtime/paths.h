/* ---- Filtering, prediction, smoothing and simulation of the first run of a problem ---- */
#pragma once
#include "filter.h"

typedef struct {
    series series;
    steady_filter steady;
    filter filter;
    const steady_filter *owner;
} path;

ROUTINE int open_path(const sg_problem *problem, const double *theta, const double *start, path *p) {
    int64_t memory;
    const int status = steady_filter_for(problem, problem->runs, theta, 0, 0, &p->series, &p->steady, &memory);
    p->owner = &p->steady;
    attach(&p->filter, &p->steady, &p->series, &p->owner, problem->runs, problem->linear);
    EACH(j, OUTPUTS) p->filter.offset[j] = constant(theta[PARAMETERS + j]);
    EACH(i, STATES) p->filter.x[i] = constant(start[i]);
    initial_covariance(&p->steady, problem->initial, p->filter.P);
    return status;
}

/* How many samples in a row, up to sample i, have met the steady gain to rounding; `before` counts to i - 1.
 * From the second one on, P can rest. */
INLINE int64_t steady_for(const filter *f, int64_t i, int64_t before) {
    const steady_filter *d = f->steady;
    if (f->run->times || f->run->yerr.data) return 0;
    EACH(j, OUTPUTS) if (isnan(sample(&f->run->y, i, j))) return 0;
    EACH(k, before ? 0 : STATES) if (!(fabs(f->P[k][k][0] - d->P[k][k][0]) <= 1e-13 * d->P[k][k][0])) return 0;
    return before + 1;
}

INLINE double predicted_output(const filter *f, int j, int64_t i, const dual *x) {
    return (f->offset[j] + feedthrough(f, j, i) + observe(&f->steady->model, j, x))[0];
}

ROUTINE double output_variance(const continuous *m, int j, const matrix P) {
    dual cross[STATES];
    EACH(i, STATES) cross[i] = observe(m, j, P[i]);
    return observe(m, j, cross)[0];
}

/* Report the estimate x at sample i. If P is NULL the deviations are those of the sample before. */
INLINE void report(const filter *f, int64_t i, const dual *x, const matrix P, int noisy,
                   double *mean, double *deviation, double *states) {
    EACH(k, STATES) states[i * STATES + k] = x[k][0];
    EACH(j, OUTPUTS) {
        const double variance = P ? output_variance(&f->steady->model, j, P) + (noisy ? sample_noise(f, j, i)[0] : 0) : 0;
        mean[i * OUTPUTS + j] = predicted_output(f, j, i, x);
        deviation[i * OUTPUTS + j] = P ? sqrt(MAX(variance, 0)) : deviation[(i - 1) * OUTPUTS + j];
    }
}

/* The smoother's backward pass (Durbin and Koopman), then the states forward from its weights r.
 * `trail` has, for each sample and output: P H', then 1/S (0 if missing), then eta. */
ROUTINE void smooth(const sg_problem *problem, filter *f, const double *start, const double *trail,
                    double *mean, double *deviation, double *states) {
    const continuous *m = &f->steady->model;
    const int64_t samples = f->run->samples;
    plain N = {{0}}, Phi, mirror;
    double r[STATES] = {0}, pushed[STATES], last[STATES] = {0};
    int settled = 0; /* N has stopped changing, and stays while the gains do */
    for (int64_t i = samples - 1; i >= 0; i--) {
        for (int j = 0; j < OUTPUTS && settled; j++) SMALL EACH(a, STATES + 1) {
            const double *entry = trail + (i * OUTPUTS + j) * (STATES + 2) + a;
            settled &= entry[0] == entry[OUTPUTS * (STATES + 2)];
        }
        for (int j = OUTPUTS - 1; j >= 0; j--) {
            const double *cross = trail + (i * OUTPUTS + j) * (STATES + 2), inverse = cross[STATES];
            const double weight = inverse * (cross[STATES + 1] - plain_dot(cross, r));
            SMALL EACH(a, STATES) r[a] += m->H[j][a][0] * weight;
            if (settled) {
                deviation[i * OUTPUTS + j] = deviation[(i + 1) * OUTPUTS + j];
                continue;
            }
            plain_times(N, cross, pushed);
            const double known = plain_dot(cross, pushed);
            double own = 0;
            EACH(a, STATES) own += m->H[j][a][0] * cross[a];
            const double left = 1 - own * inverse, variance = left * (own - left * known);
            deviation[i * OUTPUTS + j] = sqrt(MAX(variance, 0));
            EACH(a, inverse > 0 ? STATES : 0) {
                const double h = m->H[j][a][0] * inverse;
                EACH(b, STATES) N[a][b] += (h * (1 + known * inverse) - pushed[a] * inverse) * m->H[j][b][0] - h * pushed[b];
            }
        }
        SMALL EACH(a, STATES) states[i * STATES + a] = r[a];
        if (!i) break;
        if (!settled) {
            const transition *over = transition_after(f, i - 1);
            EACH(a, STATES) EACH(b, STATES) mirror[b][a] = Phi[a][b] = over->phi_minus_I[a][b][0] + (a == b);
            plain_product(N, Phi, N), plain_product(mirror, N, N);
            settled = !f->run->times;
            EACH(a, STATES) settled &= fabs(N[a][a] - last[a]) <= 1e-15 * last[a], last[a] = N[a][a];
        }
        plain_times(mirror, states + i * STATES, r);
    }
    /* Each state is its prediction plus P r. The second forward pass rebuilds both, in place of storing P. */
    EACH(k, STATES) f->x[k] = constant(start[k]);
    initial_covariance(f->steady, problem->initial, f->P);
    for (int64_t i = 0, steady = 0; i < samples; i++) {
        dual x[STATES];
        settled = (steady = steady_for(f, i, steady)) > 1;
        SMALL EACH(a, STATES) {
            x[a] = f->x[a];
            SMALL EACH(b, STATES) x[a] += f->P[a][b] * states[i * STATES + b];
        }
        EACH(a, STATES) states[i * STATES + a] = x[a][0];
        EACH(j, OUTPUTS) {
            const double *cross = trail + (i * OUTPUTS + j) * (STATES + 2);
            mean[i * OUTPUTS + j] = predicted_output(f, j, i, x);
            if (cross[STATES] == 0) continue;
            measurement_update(f->steady, j, constant(cross[STATES + 1]), sample_noise(f, j, i), settled, f->x, f->P);
        }
        if (i + 1 == samples) break;
        time_update(f, i, settled, f->x, f->P);
    }
}

int sg_estimate(const sg_problem *problem, const double *theta, const double *start, int64_t horizon,
                double *mean, double *deviation, double *states, double *trail, void *memory) {
    path *p = aligned(memory);
    filter *f = &p->filter;
    const steady_filter *d = &p->steady;
    const sg_run *run = problem->runs;
    const int status = open_path(problem, theta, start, p);
    if (status) return status;
    for (int64_t i = 0, steady = 0; i < run->samples; i++) {
        if (__atomic_load_n(&problem->stop, __ATOMIC_RELAXED)) return SG_STOPPED;
        const int settled = (steady = steady_for(f, i, steady)) > 1; /* then P and all deviations stay as they are */
        if (horizon > 0 && i + horizon <= run->samples + (i ? 0 : horizon)) {
            dual x[STATES];
            matrix P;
            memcpy(x, f->x, sizeof x);
            if (!settled) memcpy(P, f->P, sizeof P);
            for (int64_t k = i; k < run->samples; k++) {
                if (!i || k == i + horizon - 1) report(f, k, x, settled ? NULL : P, 1, mean, deviation, states);
                if (k == i + horizon - 1 || k + 1 == run->samples) break;
                time_update(f, k, settled, x, P);
            }
        }
        EACH(j, OUTPUTS) {
            const dual eta = residual(f, j, i, f->x);
            double *cross = horizon < 0 ? trail + (i * OUTPUTS + j) * (STATES + 2) : NULL;
            if (cross) EACH(k, STATES) cross[k] = settled ? d->K[j][k][0] * d->S[j][0] : observe(&d->model, j, f->P[k])[0];
            if (cross) cross[STATES] = cross[STATES + 1] = 0;
            if (isnan(eta[0])) continue;
            const dual S = measurement_update(d, j, eta, sample_noise(f, j, i), settled, f->x, f->P);
            if (!(S[0] > 0)) return SG_NO_VARIANCE;
            if (cross) cross[STATES] = 1 / S[0], cross[STATES + 1] = eta[0];
        }
        if (horizon == 0) report(f, i, f->x, settled ? NULL : f->P, 0, mean, deviation, states);
        if (i + 1 == run->samples) break;
        time_update(f, i, settled, f->x, f->P);
    }
    if (horizon < 0) smooth(problem, f, start, trail, mean, deviation, states);
    return SG_OK;
}

/* Some L with L L' = Q, by Cholesky's method with the largest remaining fraction of a variance as pivot.
 * What rounding leaves of a nearly singular Q is dropped. */
ROUTINE void pivoted_cholesky(const matrix Q, plain L) {
    plain rest;
    values_of(Q, rest);
    memset(L, 0, sizeof rest);
    EACH(j, STATES) {
        int best = -1;
        double fraction = 1e-15;
        EACH(i, STATES) if (rest[i][i] > fraction * Q[i][i][0]) fraction = rest[i][i] / Q[i][i][0], best = i;
        if (best < 0) return;
        const double inverse = 1 / sqrt(rest[best][best]);
        EACH(i, STATES) L[i][j] = rest[i][best] * inverse;
        EACH(i, STATES) EACH(k, STATES) rest[i][k] -= L[i][j] * L[k][j];
    }
}

int sg_simulate(const sg_problem *problem, const double *theta, double *state, int64_t from, int64_t to,
                const double *normal, double *y, void *memory) {
    path *p = aligned(memory);
    filter *f = &p->filter;
    plain L;
    double factored = -1, noise[STATES];
    const int status = open_path(problem, theta, state, p);
    if (status == SG_UNDEFINED || status == SG_NOT_STATIONARY) return status; /* no gain is needed here */
    for (int64_t i = from; i < to; i++, y += OUTPUTS) {
        const transition *over = i ? transition_after(f, i - 1) : NULL;
        const double interval = i ? elapsed(f->run, i - 1, i) : -2;
        if (i) advance(f, over, i - 1, f->x);
        if (normal && NOISES) {
            if (interval != factored) pivoted_cholesky(i ? over->Q : f->P, L);
            factored = interval;
            plain_times(L, normal, noise);
            SMALL EACH(k, STATES) f->x[k] += constant(noise[k]);
        }
        EACH(j, OUTPUTS)
            y[j] = predicted_output(f, j, i, f->x) + (normal ? sqrt(sample_noise(f, j, i)[0]) * normal[STATES + j] : 0);
        if (normal) normal += STATES + OUTPUTS;
    }
    EACH(k, STATES) state[k] = f->x[k][0];
    return SG_OK;
}
