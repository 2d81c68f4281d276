/* ---- From the steady filter to the difference form, and from its sums back to the directions ---- */
#pragma once
#include "lanes.h"

/* Polynomials in q, from q^0 up. `row` maps a state vector v to the numerator H adj(z I - Phi) v. */
typedef struct {
    dual a[STATES + 1], row[STATES][STATES], k[STATES];
    dual b[ROOM(CHANNELS)][STATES], tap[ROOM(TAPS)], shift[STATES];
    int64_t lag[FEEDS];
} polynomials;

INLINE void numerator(const polynomials *p, const dual *v, dual *out) {
    EACH(j, STATES) {
        out[j] = ZERO;
        EACH(i, STATES) out[j] += mul(p->row[i][j], v[i]);
    }
}

/* The denominator and `row`, block by block. Returns how badly Cayley-Hamilton fails through rounding,
 * along the vectors that feed the states: the gain and the inputs' steps. */
ROUTINE double adjugate_rows(const steady_filter *d, polynomials *p) {
    double error = 0;
    p->a[0] = constant(1);
    EACH(block, BLOCKS) {
        const int done = BLOCK_START[block], size = BLOCK_START[block + 1] - done, *state = BLOCK_STATES + done;
        dual alpha[STATES + 1], w[STATES], next[STATES];
        double terms[STATES];
        characteristic(d->even.phi_minus_I, state, size, alpha);
        EACH(i, size) w[i] = d->model.H[0][state[i]];
        for (int j = size - 1; j >= 0; j--) {
            EACH(i, size) {
                p->row[state[i]][j] = w[i];
                next[i] = mul(alpha[j], d->model.H[0][state[i]]);
                terms[i] = fabs(next[i][0]);
                EACH(k, size) {
                    const dual term = mul(w[k], d->even.phi_minus_I[state[k]][state[i]]);
                    next[i] += term, terms[i] += fabs(term[0]);
                }
            }
            memcpy(w, next, sizeof w);
        }
        EACH(c, 1 + CHANNELS) {
            const dual *v = c ? d->even.step[c - 1] : d->K[0];
            double left = 0, all = 0;
            EACH(i, size) left += fabs(w[i][0] * v[state[i]][0]), all += terms[i] * fabs(v[state[i]][0]);
            if (all > 0) error = MAX(error, left / all);
        }
        EACH(i, size) convolve(p->row[state[i]], size, p->a, done);
        EACH(i, done) convolve(p->row[BLOCK_STATES[i]], done, alpha, size);
        convolve(p->a, done + 1, alpha, size);
    }
    return error;
}

/* A channel acts through up to three samples of its input. Shifting the state by all but the oldest leaves
 * one filtered signal, and taps that go straight to the output. */
ROUTINE void input_polynomials(const task *t, filter *f, int c, const dual *gain, polynomials *p) {
    const steady_filter *d = f->steady;
    const int input = CHANNEL_INPUT[c], count = 2 + DELAYED[c], each = MAX(TAPS_EACH, 1);
    const double dt = t->run.dt, delay = d->model.delay[c][0];
    int64_t lag = (int64_t)(delay / dt) + 1;
    while ((double)lag * dt > delay) lag--;
    /* Probe the general filter with each sample in turn: the step from `now` sees samples 0 to count - 1. */
    const int64_t now = lag + DELAYED[c];
    double probe[4];
    dual carried[STATES];
    sg_run run = t->run;
    run.u = (sg_series){probe, sizeof(double), 0, SG_FLOAT64}, run.samples = 4, run.earlier = 0;
    f->run = &run;
    EACH(i, STATES) carried[i] = ZERO;
    EACH(k, TAPS_EACH) p->tap[c * each + k] = ZERO;
    EACH(k, each) p->lag[1 + c * each + k] = now - k;
    for (int k = count - 1; k >= 0; k--) {
        dual v[STATES];
        EACH(i, 4) probe[i] = i == k;
        const dual direct = direct_term(f, 0, c, now), seen = observe(&d->model, 0, carried);
        EACH(i, STATES) v[i] = -mul(gain[i], direct);
        add_input(f, c, &d->even, now, v);
        EACH(i, STATES) EACH(j, STATES) v[i] += mul(d->closed[i][j], carried[j]);
        if (k < TAPS_EACH) p->tap[c * each + k] = direct + seen;
        if (k < count - 1) EACH(i, STATES) p->shift[i] += carried[i] * input_sample(&t->run, MIN(k - now, t->run.samples - 1), input);
        memcpy(carried, v, sizeof v);
    }
    f->run = &t->run;
    numerator(p, carried, p->b[c]);
}

/* Returns 0 if the difference form would lose digits that the general filter keeps. */
ROUTINE int difference_form(const task *t, filter *f, polynomials *p) {
    const steady_filter *d = f->steady;
    dual gain[STATES];
    const double error = adjugate_rows(d, p);
    EACH(i, STATES) gain[i] = d->K[0][i], p->shift[i] = ZERO;
    predict_state(d->even.phi_minus_I, gain);
    numerator(p, gain, p->k);
    p->lag[0] = 0;
    EACH(c, CHANNELS) input_polynomials(t, f, c, gain, p);
    return error < 1e-9 && (NOISES || d->S[0][0] == d->R[0][0]);
}

/* The predictor's numbers, and eta's derivatives in each direction as weights on the regressors. */
ROUTINE void linearise(const task *t, const polynomials *all, predictor *out, dual J[GROUPS][REGRESSORS]) {
    EACH(g, t->groups) {
        const polynomials *p = &all[g];
        dual start[STATES], xi[STATES], *row = J[g];
        const vec offset = slopes(offset_of(t, 0, g));
        const double c0 = p->a[0][0] + p->k[0][0], fraction = c0 != 0 ? p->k[0][0] / c0 : 0;
        EACH(i, STATES) start[i] = start_of(t, i, g) - p->shift[i];
        numerator(p, start, xi);
        EACH(j, STATES) {
            const dual c = p->a[j] + p->k[j];
            const double above = j + 1 < STATES ? p->k[j + 1][0] : 0;
            row[OF_Y * STATES + j] = p->a[j];
            row[OF_FIT * STATES + j] = NOISES ? -c : c;
            row[OF_IMPULSE * STATES + j] = offset * (above - fraction * (p->a[j + 1][0] + above)) - xi[j];
            EACH(k, CHANNELS) row[(OF_U + k) * STATES + j] = -p->b[k][j];
            if (g) continue;
            out->c[j] = c[0], out->weight[OF_Y * STATES + j] = p->k[j][0];
            out->weight[OF_FIT * STATES + j] = 0, out->weight[OF_IMPULSE * STATES + j] = xi[j][0];
            EACH(k, CHANNELS) out->weight[(OF_U + k) * STATES + j] = p->b[k][j][0];
        }
        EACH(k, TAPS) row[ORDER + k] = -p->tap[k], out->tap[k] = p->tap[k][0];
        row[ORDER + TAPS] = offset * -(c0 != 0 ? p->a[0][0] / c0 : 1);
        EACH(i, REGRESSORS) row[i] = slopes(row[i]);
    }
    out->offset = t->offsets[0];
    memcpy(out->lag, all->lag, sizeof out->lag);
    memset(&out->change, 0, sizeof out->change);
    EACH(f, FILTERS) EACH(j, STATES) {
        double *column = out->change.column[f * STATES + j];
        if (j) column[f * STATES + j - 1] = 1;
        column[f * STATES + STATES - 1] -= out->c[j];
        column[OF_FIT * STATES + STATES - 1] += (NOISES ? -1 : 1) * out->weight[f * STATES + j];
    }
}

/* All products of regressors. State j + 1 is the increment of state j, so over any stretch
 * G[i+1][j] + G[i][j+1] + G[i+1][j+1] is the change in the product of states i and j. */
ROUTINE void complete_gram(const moments *m, const lane_states *first, const lane_states *last, double windows,
                           double G[REGRESSORS][REGRESSORS]) {
#define SET(i, j) G[j][i] = G[i][j]
#define GROWTH(i, j) (last->z[i][0] * last->z[j][0] - first->z[i][0] * first->z[j][0])
    EACH(f, FILTERS) EACH(g, f + 1) {
        EACH(j, STATES) SET(f * STATES + j, g * STATES + j) = total_of(m->same[f][g][j]);
        EACH(j, STATES - 1) {
            const int a = f * STATES + j, b = g * STATES + j;
            const double both = GROWTH(a, b) - G[a + 1][b + 1];
            SET(a, b + 1) = f == g ? both / 2 : total_of(m->next[f][g][j]);
            SET(a + 1, b) = both - G[a][b + 1];
        }
    }
    for (int gap = 1; gap < STATES - 1; gap++) EACH(f, FILTERS) EACH(g, FILTERS) EACH(j, STATES - 1 - gap) {
        const int a = f * STATES + j, b = g * STATES + j + gap;
        SET(a, b + 1) = GROWTH(a, b) - G[a + 1][b] - G[a + 1][b + 1];
    }
    EACH(i, ORDER) SET(i, ORDER + TAPS) = i % STATES ? last->z[i - 1][0] - first->z[i - 1][0] : total_of(m->level[i / STATES]);
    EACH(k, TAPS) EACH(i, REGRESSORS) if (i <= ORDER + k || i == ORDER + TAPS) SET(ORDER + k, i) = total_of(m->raw[k][i]);
    G[ORDER + TAPS][ORDER + TAPS] = windows;
}

/* Whether eta stands well above the rounding of the terms that make it, which cancel when poles cluster. */
INLINE int well_rounded(const predictor *p, double G[REGRESSORS][REGRESSORS], double squares) {
    double terms = 0, prediction = 0;
    EACH(i, ORDER) {
        terms += fabs(i / STATES == OF_FIT ? p->c[i % STATES] : p->weight[i]) * sqrt(G[i][i]);
        EACH(j, ORDER) prediction += p->weight[i] * G[i][j] * p->weight[j];
    }
    return terms <= 3e4 * sqrt(squares) + 30 * sqrt(fabs(prediction));
}

/* The regressors' step when eta, not y, is the signal that drives them; `out` is A x + b eta. */
INLINE void step_regressors(const predictor *p, const double *x, double eta, double *out) {
    double y = eta;
    memcpy(out, x, REGRESSORS * sizeof *x);
    EACH(j, ORDER) {
        y += p->weight[j] * x[j];
        EACH(i, ORDER) out[i] += p->change.column[j][i] * x[j];
    }
    out[OF_Y * STATES + STATES - 1] += y, out[OF_FIT * STATES + STATES - 1] += y;
}

/* row <- row A + factor * other, for the A of step_regressors. */
ROUTINE void step_row(const predictor *p, dual *row, double factor, const dual *other) {
    const dual fed = row[OF_Y * STATES + STATES - 1] + row[OF_FIT * STATES + STATES - 1];
    dual next[REGRESSORS];
    EACH(j, REGRESSORS) next[j] = row[j] + factor * other[j];
    EACH(j, ORDER) {
        next[j] += fed * p->weight[j];
        EACH(i, ORDER) if (p->change.column[j][i] != 0) next[j] += row[i] * p->change.column[j][i];
    }
    memcpy(row, next, sizeof next);
}

/* total += weight * rows G rows' */
ROUTINE void add_quadratic(const task *t, table total, dual rows[GROUPS][REGRESSORS], double G[REGRESSORS][REGRESSORS],
                           double weight) {
    dual half[GROUPS][REGRESSORS];
    for (int g = t->first_group; g < t->groups; g++) EACH(i, REGRESSORS) {
        dual sum = ZERO;
        UNROLLED EACH(j, REGRESSORS) sum += G[i][j] * rows[g][j];
        half[g][i] = weight * sum;
    }
    add_products(t, total, rows[0], half[0], REGRESSORS, NULL, REGRESSORS);
}

/* The sums of samples [from, to) of a steady stretch.
 *
 * (35): a window's error h is eps_h = the sum over k of psi_k eta[h - k], and its derivative is L_h times the
 * regressors at the window's start. The likelihood is the case of one sample to a window.
 * Returns 0 if the difference form has lost digits. */
ROUTINE int lane_sums(const task *t, const polynomials *forms, sums *s, int64_t from, int64_t to) {
    const int lags = t->window;
    const int64_t end = MIN(to, t->run.samples - lags + 1), head = from ? from : MIN(end, t->memory);
    const double S = t->steady[0].S[0][0], weight = t->horizons ? 1 : 1 / S;
    predictor p;
    dual J[GROUPS][REGRESSORS], L[GROUPS][REGRESSORS], Z[GROUPS][REGRESSORS];
    moments m;
    lane_states first, last;
    linearise(t, forms, &p, J);
    memset(&m, 0, sizeof m), memset(&first, 0, sizeof first);
    if (from) filter_only(&p, &t->run, from - t->memory, 0, t->memory, &first, NULL, NULL);
    else first.z[ORDER - 1] += 1;
    if (t->run.residuals) {
        last = first;
        filter_only(&p, &t->run, from, 0, to - from, &last, NULL, t->run.residuals + from);
        for (int64_t i = from; i < to; i++) t->run.residuals[i] *= sqrt(1 / S);
    }
    if (lags > 1) index_head(&p, &t->run, from, 0, 0, &first, &m, NULL);
    last = first;
    if (!sweep(t, lags > 1 ? index_head : likelihood_head, &p, from, head, &last, &m)) return 0;
    EACH(j, head < end ? STATES : 0) last.z[OF_IMPULSE * STATES + j] = ZERO;
    if (!sweep(t, lags > 1 ? index_body : likelihood_body, &p, head, end, &last, &m)) return 0;

    /* X[k] sums the regressors times eta[k], and r[a][b] sums eta[a] eta[b]. */
    double G[REGRESSORS][REGRESSORS], X[STATES][REGRESSORS], r[STATES][STATES] = {{0}}, psi[STATES];
    complete_gram(&m, &first, &last, (double)(end - from), G);
    EACH(k, lags) r[0][k] = r[k][0] = total_of(m.lagged[k]);
    if (!well_rounded(&p, G, r[0][0])) return 0;
    EACH(a, lags - 1) EACH(b, lags - 1)
        r[a + 1][b + 1] = r[a][b] + last.ahead[a][0] * last.ahead[b][0] - first.ahead[a][0] * first.ahead[b][0];
    EACH(i, REGRESSORS) X[lags - 1][i] = total_of(m.raw[TAPS][i]);
    for (int k = lags - 2; k >= 0; k--) {
        step_regressors(&p, X[k + 1], r[0][k + 1], X[k]);
        EACH(i, REGRESSORS)
            X[k][i] -= (i < ORDER ? last.z[i][0] : 1) * last.ahead[k][0] - (i < ORDER ? first.z[i][0] : 1) * first.ahead[k][0];
    }
    dual x[STATES];
    memcpy(x, t->steady[0].K[0], sizeof x);
    EACH(k, lags) {
        psi[k] = k ? observe(&t->steady[0].model, 0, x)[0] : 1;
        predict_state(t->steady[0].even.phi_minus_I, x);
    }

    dual U[STATES][GROUPS][REGRESSORS], slope[GROUPS], unit[GROUPS]; /* the gradient is the sum of U[k] X[k] */
    double squares = 0, innovations = r[0][0];
    EACH(h, lags) {
        for (int g = t->first_group; g < t->groups; g++) {
            if (h) step_row(&p, L[g], psi[h], J[g]);
            else memcpy(L[g], J[g], sizeof L[g]);
            EACH(k, h + 1) EACH(i, REGRESSORS) U[k][g][i] = (k < h ? U[k][g][i] : ZERO) + psi[h - k] * L[g][i];
        }
        add_quadratic(t, s->gram, L, G, weight);
        EACH(a, h + 1) EACH(b, h + 1) squares += psi[h - a] * psi[h - b] * r[a][b];
    }
    for (int g = t->first_group; g < t->groups; g++) {
        slope[g] = constant(squares / 2), unit[g] = constant(1);
        EACH(k, lags) EACH(i, REGRESSORS) slope[g] += U[k][g][i] * X[k][i];
    }
    add_products(t, s->gram, slope, unit, 1, &weight, 1), add_products(t, s->gram, unit, slope, 1, &weight, 1);
    EACH(k, end < to ? lags - 1 : 0) innovations += last.ahead[k][0] * last.ahead[k][0];
    add_steady_variances(t, s, 0, (double)(to - from), innovations);
    note_loudest(s, m.peak / S - (LANES - 1), m.loudest);
    if (!t->horizons) return 1;

    /* The gradient sums eta times something that the past fixes: Z times the regressors, plus earlier etas. */
    const double variance = innovations / (double)(to - from), earlier = variance * variance * (double)(end - from);
    s->windows += (double)(end - from);
    if (t->start_only) return 1;
    memcpy(Z, U[0], sizeof Z);
    for (int k = 1; k < lags; k++) {
        EACH(g, t->groups) {
            slope[g] = Z[g][OF_Y * STATES + STATES - 1] + Z[g][OF_FIT * STATES + STATES - 1];
            step_row(&p, Z[g], 1, U[k][g]);
        }
        add_products(t, s->spread, slope, slope, 1, &earlier, 1);
    }
    add_quadratic(t, s->spread, Z, G, variance);
    return 1;
}
