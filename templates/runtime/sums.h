/* ---- Sums over samples, by the general filter. Its lanes run across the parameters. ----
 *
 * The directions are the free parameters, then the run's offsets, then its initial state.
 */
#pragma once
#include "filter.h"

enum {
    GROUPS = (PARAMETERS + OUTPUTS + STATES + PER_GROUP - 1) / PER_GROUP,
    PLACES = GROUPS * LANES,
    MAX_ROWS = 1024
};

/* A symmetric table over the directions, whose place 0 is the residual itself. */
typedef vec table[PLACES][GROUPS];
INLINE int place(int direction) { return direction / PER_GROUP * LANES + direction % PER_GROUP + 1; }
INLINE double entry(const table t, int i, int j) { return t[MAX(i, j)][MIN(i, j) / LANES][MIN(i, j) % LANES]; }

typedef struct {
    table gram;                         /* residuals and their derivatives, weighted */
    table variances;                    /* dS dS' / S^2 */
    table spread;                       /* for IPI, the covariance of the gradient */
    vec d_quadratic[GROUPS], d_log_det[GROUPS]; /* eta^2 dS / S^2 and dS / S */
    double squares, logarithms;         /* eta^2 / S and log S */
    double count, windows;
    double peak;                        /* about the largest eta^2 / S, and its sample */
    int64_t loudest;
} sums;

INLINE void note_loudest(sums *s, double power, int64_t i) {
    if (power > s->peak) s->peak = power, s->loudest = i;
}

/* One run, at one theta. */
typedef struct {
    const sg_problem *problem;
    sg_run run;
    steady_filter steady[GROUPS];
    int parameters, groups, first_group;
    int start_only;                       /* only the initial state is wanted, so earlier groups rest */
    int64_t memory;
    int complete;                       /* the steady filter serves the whole run */
    int estimated;                      /* the initial state is among the directions */
    const int *horizons;                /* NULL for the likelihood */
    int window;
    const double *offsets;
    double log_variance[OUTPUTS];       /* of the steady innovations */
    double start[STATES];
} task;

typedef struct {
    sums sums;
    filter filters[GROUPS];
    series series;
    const steady_filter *owner;
    dual rows[GROUPS][MAX_ROWS], variances[GROUPS][MAX_ROWS];
    double weights[MAX_ROWS];
    int status;
    int64_t failed;
} worker;

INLINE int stopped(const task *t) { return __atomic_load_n(&t->problem->stop, __ATOMIC_RELAXED); }
INLINE double rounding_of(const task *t, int j) { return t->problem->rounding ? t->problem->rounding[j] : 0; }
INLINE dual offset_of(const task *t, int j, int g) { return seeded(t->offsets[j], t->parameters + j, g); }

INLINE dual start_of(const task *t, int i, int g) {
    return t->estimated ? seeded(t->start[i], t->parameters + OUTPUTS + i, g) : ZERO;
}

ROUTINE void clear_sums(sums *s, int groups) {
    EACH(i, groups * LANES) EACH(g, groups) s->gram[i][g] = s->variances[i][g] = s->spread[i][g] = ZERO;
    EACH(g, groups) s->d_quadratic[g] = s->d_log_det[g] = ZERO;
    s->squares = s->logarithms = s->count = s->windows = s->peak = 0, s->loudest = 0;
}

/* total += the sum over k of weights[k] * left[.][k] right[.][k]', where each group has `room` rows. */
ROUTINE void add_products(const task *t, table total, const dual *left, const dual *right, int room,
                          const double *weights, int count) {
    for (int g = t->first_group; g < t->groups; g++)
        for (int h = t->first_group; h <= g; h++) {
            vec sum[LANES];
            UNROLLED EACH(lane, LANES) sum[lane] = total[g * LANES + lane][h];
            EACH(k, count) {
                const vec weighted = weights ? right[h * room + k] * weights[k] : right[h * room + k];
                UNROLLED EACH(lane, LANES) sum[lane] += weighted * ((const double *)&left[g * room + k])[lane];
            }
            UNROLLED EACH(lane, LANES) total[g * LANES + lane][h] = sum[lane];
        }
}

/* Add what depends on S alone, for `count` samples of the steady filter. */
ROUTINE void add_steady_variances(const task *t, sums *s, int j, double count, double squares) {
    const double inverse = 1 / t->steady[0].S[j][0];
    dual relative[GROUPS];
    squares += count * rounding_of(t, j);
    EACH(g, t->groups) {
        relative[g] = t->steady[g].S[j] * inverse;
        s->d_log_det[g] += count * relative[g], s->d_quadratic[g] += squares * inverse * relative[g];
    }
    add_products(t, s->variances, relative, relative, 1, &count, 1);
    s->count += count, s->squares += squares * inverse, s->logarithms += count * t->log_variance[j];
}

/* (36), (47): the errors of predicting samples i, i + 1, .. from the state before sample i. */
ROUTINE int look_ahead(const task *t, filter *f, int64_t i, dual *rows, double *weights) {
    dual x[STATES];
    int count = 0;
    memcpy(x, f->x, sizeof x);
    EACH(h, t->window) {
        if (h) time_update(f, i + h - 1, 1, x, NULL);
        EACH(j, OUTPUTS) {
            if (h >= t->horizons[j]) continue;
            const dual error = residual(f, j, i + h, x);
            rows[count] = isnan(error[0]) ? ZERO : error;
            weights[count++] = t->problem->weights ? t->problem->weights[j] : 1;
        }
    }
    return count;
}

/* (26) to (28) over samples [from, to) for group g, with the gain `steady` or varying. It adds to the sums
 * only if `counted`. Returns the number of rows that it left for add_products. */
ROUTINE int filter_block(const task *t, worker *w, int g, int64_t from, int64_t to, int steady, int counted) {
    filter *f = &w->filters[g];
    const steady_filter *d = f->steady;
    const sg_run *run = &t->run;
    const int leader = counted && g == t->first_group;
    sums *s = &w->sums;
    dual x[STATES];
    matrix P;
    vec d_quadratic = ZERO, d_log_det = ZERO;
    double squares[OUTPUTS] = {0}, seen[OUTPUTS] = {0}, product = 1;
    int rows = 0;
    memcpy(x, f->x, sizeof x);
    if (!steady) memcpy(P, f->P, sizeof P);
    for (int64_t i = from; i < to; i++) {
        const int64_t left = run->samples - i;
        if (t->horizons && counted && left >= t->window && !(t->problem->blocks && left % t->window)) {
            memcpy(f->x, x, sizeof x);
            rows += look_ahead(t, f, i, &w->rows[g][rows], &w->weights[rows]);
            s->windows += leader;
        }
        EACH(j, OUTPUTS) {
            dual eta = residual(f, j, i, x), S = d->S[j];
            double inverse = 0;
            if (!isnan(sample(&run->y, i, j))) {
                S = measurement_update(d, j, eta, sample_noise(f, j, i), steady, x, P);
                if (!(S[0] > 0)) w->status = SG_NO_VARIANCE, w->failed = i;
                inverse = 1 / S[0];
                const double square = eta[0] * eta[0], power = (square + rounding_of(t, j)) * inverse;
                squares[j] += steady ? square : power;
                if (leader) note_loudest(s, power, i);
                if (!steady) {
                    d_log_det += S * inverse, d_quadratic += S * inverse * power;
                    product *= S[0] / d->S[j][0];
                    seen[j] += 1;
                    if (leader && (product > 1e100 || product < 1e-100)) s->logarithms += log(product), product = 1;
                }
            }
            if (run->residuals && leader) run->residuals[i * OUTPUTS + j] = eta[0] * sqrt(inverse);
            if (t->horizons) continue;
            w->rows[g][rows] = inverse > 0 ? eta : ZERO, w->variances[g][rows] = S * inverse;
            w->weights[rows++] = inverse;
        }
        if (left == 1) break;
        time_update(f, i, steady, x, P);
    }
    memcpy(f->x, x, sizeof x);
    if (!steady) memcpy(f->P, P, sizeof P);
    if (counted && !steady) s->d_quadratic[g] += d_quadratic, s->d_log_det[g] += d_log_det;
    EACH(j, leader ? OUTPUTS : 0) {
        if (steady) add_steady_variances(t, s, j, (double)(to - from), squares[j]);
        else s->squares += squares[j], s->count += seen[j], s->logarithms += seen[j] * t->log_variance[j];
    }
    if (leader) s->logarithms += log(product);
    return rows;
}

ROUTINE double *write_rows(const task *t, const worker *w, int rows, double *out) {
    EACH(k, rows) {
        const double weight = sqrt(w->weights[k]);
        *out++ = w->rows[0][k][0] * weight;
        EACH(i, t->parameters + OUTPUTS + STATES)
            *out++ = i / PER_GROUP < t->groups ? w->rows[i / PER_GROUP][k][1 + i % PER_GROUP] * weight : 0;
    }
    return out;
}

/* Carry every group's filter over samples [from, to). */
ROUTINE void run_filters(const task *t, worker *w, int64_t from, int64_t to, int steady, int counted) {
    int per_sample = t->horizons ? 0 : OUTPUTS;
    EACH(j, t->horizons ? OUTPUTS : 0) per_sample += t->horizons[j];
    const int block = MAX(1, 256 / per_sample);
    double *out = t->run.rows;
    for (int64_t at = from; at < to && !w->status && !stopped(t); at += block) {
        int rows = 0;
        for (int g = t->first_group; g < t->groups; g++)
            rows = filter_block(t, w, g, at, MIN(at + block, to), steady, counted);
        if (!counted) continue;
        add_products(t, w->sums.gram, w->rows[0], w->rows[0], MAX_ROWS, w->weights, rows);
        if (!steady && !t->horizons) add_products(t, w->sums.variances, w->variances[0], w->variances[0], MAX_ROWS, NULL, rows);
        if (out) out = write_rows(t, w, rows, out);
    }
}

/* Set the filters to the run's own start, or else to rest, from where a warm-up forgets the difference. */
ROUTINE void start_filters(const task *t, worker *w, int at_start) {
    for (int g = t->first_group; g < t->groups; g++) {
        filter *f = &w->filters[g];
        EACH(i, STATES) f->x[i] = at_start ? start_of(t, i, g) : ZERO;
        EACH(j, OUTPUTS) f->offset[j] = offset_of(t, j, g);
        initial_covariance(f->steady, at_start && !t->horizons ? t->problem->initial : SG_PREDICTOR, f->P);
    }
}

/* The sample by which a varying filter that starts at `from` has forgotten its state; at most `last`. */
ROUTINE int64_t forgotten_by(const task *t, worker *w, int64_t from, int64_t last) {
    filter *f = &w->filters[0];
    dual x[STATES];
    double peak[STATES] = {0};
    EACH(k, STATES) x[k] = constant(1 + k / 7.0);
    initial_covariance(f->steady, SG_PREDICTOR, f->P);
    for (int64_t i = from; i + 1 < last && !stopped(t); i++) {
        int alive = 0;
        EACH(j, OUTPUTS) {
            if (isnan(sample(&t->run.y, i, j))) continue;
            measurement_update(f->steady, j, -observe(&f->steady->model, j, x), sample_noise(f, j, i), 0, x, f->P);
        }
        const transition *over = transition_after(f, i);
        predict_state(over->phi_minus_I, x); /* with no input, as only the start's own trace is followed */
        predict_covariance(over->phi_minus_I, over->Q, f->P);
        EACH(k, STATES) {
            const double size = fabs(x[k][0]);
            peak[k] = MAX(peak[k], size);
            alive |= !(size <= 1e-21 * peak[k]);
        }
        if (!alive && i > from + STATES) return i + 1;
    }
    return last;
}
