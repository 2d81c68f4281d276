/* ---- Fundamental functions, by a Taylor series over a short step and then doubling ---- */
#pragma once
#include "algebra.h"
#include "kalman.h"

enum { FUNCTIONS = sizeof(fundamentals) / sizeof(dual), COLUMNS_OF_F = SEEDS + 2 * CHANNELS };

typedef struct {
    fundamentals term[TERMS]; /* term[k] multiplies (h / unit)^(k + 1) */
    double unit, longest;     /* the series is exact to rounding for h up to `longest` */
} series;

/* (20): x <- Phi x + step * u + ramp * du/dt + noise of covariance Q. */
typedef struct {
    matrix phi_minus_I, Q;
    dual step[ROOM(CHANNELS)][STATES], ramp[ROOM(CHANNELS)][STATES];
} transition;

/* A bound on |pole| * dt that does not depend on the units of the states. */
ROUTINE double fastest_pole(const continuous *m, double dt) {
    plain a, power;
    double bound = 0;
    EACH(i, STATES) EACH(j, STATES) power[i][j] = a[i][j] = fabs(m->F[i][j][0]) * dt;
    for (int k = 1;; k++) {
        double trace = 0;
        EACH(i, STATES) trace += power[i][i];
        const double radius = k == 1 ? trace : k == 2 ? sqrt(trace) : pow(trace, 1.0 / k);
        if (!(radius <= bound)) bound = radius;
        if (k == LARGEST_BLOCK || !(bound < 1e15)) return bound;
        plain_product(power, a, power);
    }
}

ROUTINE int taylor_series(const continuous *m, double dt, series *s) {
    const double speed = fastest_pole(m, dt);
    if (!(speed < 1e15)) return SG_UNDEFINED;
    s->longest = speed > 0 ? dt / speed : (double)INFINITY;
    const double h = s->unit = MIN(dt, s->longest);
    fundamentals *first = &s->term[0];
    EACH(c, SEEDS) {
        dual seed[STATES];
        EACH(i, STATES) seed[i] = constant(SEED_COLUMN[i] == c ? h : 0);
        rate_of_change(m, seed, first->column[c]);
    }
    EACH(c, CHANNELS) EACH(i, STATES) {
        first->column[SEEDS + c][i] = m->B[c][i] * h;
        first->column[SEEDS + CHANNELS + c][i] = ZERO;
    }
    EACH(i, STATES) EACH(j, STATES) first->gram[i][j] = m->drive[i][j] * h;
    for (int k = 1; k < TERMS; k++) {
        const fundamentals *last = &s->term[k - 1];
        fundamentals *next = &s->term[k];
        const double factor = h / (k + 1);
        matrix half;
        EACH(c, SEEDS + CHANNELS) rate_of_change(m, last->column[c], next->column[c]);
        EACH(c, CHANNELS) memcpy(next->column[SEEDS + CHANNELS + c], last->column[SEEDS + c], sizeof half[0]);
        EACH(c, COLUMNS_OF_F) EACH(i, STATES) next->column[c][i] *= factor;
        EACH(i, STATES) rate_of_change(m, last->gram[i], half[i]);
        EACH(i, STATES) EACH(j, STATES) next->gram[i][j] = (half[i][j] + half[j][i]) * factor;
    }
    return SG_OK;
}

INLINE int halvings_of(const series *s, double *interval) {
    int count = 0;
    for (; *interval > s->longest; count++) *interval *= 0.5;
    return count;
}

INLINE void sum_series(const series *s, double h, fundamentals *f) {
    const double x = h / s->unit, square = x * x;
    SMALL EACH(i, FUNCTIONS) {
        dual odd = ZERO, even = ZERO;
        for (int k = TERMS - 2; k >= 0; k -= 2) {
            odd = odd * square + ((const dual *)&s->term[k])[i];
            even = even * square + ((const dual *)&s->term[k + 1])[i];
        }
        ((dual *)f)[i] = odd * x + even * square;
    }
}

/* From the functions at h to those at 2 h. */
INLINE void double_interval(const matrix phi_minus_I, double h, fundamentals *f) {
    for (int c = COLUMNS_OF_F - 1; c >= 0; c--) {
        dual moved[STATES];
        state_change(phi_minus_I, f->column[c], moved);
        SMALL EACH(i, STATES) f->column[c][i] = 2 * f->column[c][i] + moved[i];
        if (c >= SEEDS + CHANNELS) EACH(i, STATES) f->column[c][i] += h * f->column[c - CHANNELS][i];
    }
    if (NOISES) predict_covariance(phi_minus_I, f->gram, f->gram);
}

ROUTINE void discretise(const continuous *m, const series *s, double interval, transition *out) {
    fundamentals f;
    double h = interval;
    const int halvings = halvings_of(s, &h);
    sum_series(s, h, &f);
    if (SPARSE) memset(out, 0, sizeof *out);
    for (int k = 0;; k++, h *= 2) {
        transition_matrix(m, &f, out->phi_minus_I);
        if (k == halvings) break;
        double_interval(out->phi_minus_I, h, &f);
    }
    noise_covariance(m, &f, interval, out->Q);
    EACH(i, STATES) if (SAMPLED[i]) out->phi_minus_I[i][i] = constant(-1);
    EACH(c, CHANNELS) EACH(i, STATES) {
        out->step[c][i] = f.column[SEEDS + c][i];
        out->ramp[c][i] = f.column[SEEDS + CHANNELS + c][i];
    }
}
