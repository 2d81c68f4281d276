/* ---- The Kalman filter's step, for any sample times, with its sensitivities ---- */
#pragma once
#include "riccati.h"
#include "samples.h"

enum { SLOT_BITS = STATES <= 8 ? 6 : 2, SLOTS = 1 << SLOT_BITS };

/* One group's filter, with the transitions over the intervals that it met last. */
typedef struct {
    dual x[STATES], offset[OUTPUTS];
    matrix P;
    const steady_filter *steady;
    series *series;            /* shared by the groups, and expanded for *owner */
    const steady_filter **owner;
    const sg_run *run;
    const int *linear;
    double intervals[SLOTS + CHANNELS];
    transition transitions[SLOTS + CHANNELS];
} filter;

ROUTINE void attach(filter *f, const steady_filter *d, series *s, const steady_filter **owner, const sg_run *run, const int *linear) {
    f->steady = d, f->series = s, f->owner = owner, f->run = run, f->linear = linear;
    EACH(k, SLOTS + CHANNELS) f->intervals[k] = -1;
}

/* The time from sample `from` to sample `to`. */
INLINE double elapsed(const sg_run *run, int64_t from, int64_t to) {
    if (!run->times) return (double)(to - from) * run->dt;
    return run->ticks ? (double)(run->ticks[to] - run->ticks[from]) * run->dt : run->times[to] - run->times[from];
}

INLINE const transition *transition_over(filter *f, double interval, int slot) {
    if (interval == f->run->dt) return &f->steady->even;
    if (f->intervals[slot] != interval) {
        if (*f->owner != f->steady) taylor_series(&(*f->owner = f->steady)->model, f->run->dt, f->series);
        discretise(&f->steady->model, f->series, f->intervals[slot] = interval, &f->transitions[slot]);
    }
    return &f->transitions[slot];
}

INLINE const transition *transition_after(filter *f, int64_t i) {
    const int64_t *ticks = f->run->ticks;
    return transition_over(f, elapsed(f->run, i, i + 1), ticks ? (int)((ticks[i + 1] - ticks[i]) % SLOTS) : 0);
}

/* The last sample that is more than `delay` before sample i, or at least that much if not `strictly`;
 * then rounding is allowed for, since 3 * 0.3 < 0.9.
 * If there is none, it is the one before the earliest. */
INLINE int64_t sample_before(const sg_run *run, int64_t i, double delay, int strictly) {
    int64_t low = -1 - run->earlier, high = i + 1;
    if (!run->times) {
        const int64_t guess = i - (int64_t)(delay / run->dt);
        low = MAX(guess - 3, low), high = MAX(MIN(guess + 2, high), -run->earlier);
    }
    while (high - low > 1) {
        const int64_t middle = low + (high - low) / 2;
        const double since = elapsed(run, middle, i);
        *((strictly ? since > delay : since >= delay * (1 - 1e-9)) ? &low : &high) = middle;
    }
    return low;
}

/* The slope of channel c's input after sample k. */
INLINE double input_slope(const filter *f, int c, int64_t k) {
    const int input = CHANNEL_INPUT[c];
    if (k < -f->run->earlier || k + 1 >= f->run->samples || !f->linear[input]) return 0;
    const double interval = elapsed(f->run, k, k + 1);
    return interval > 0 ? (input_sample(f->run, k + 1, input) - input_sample(f->run, k, input)) / interval : 0;
}

/* Channel c's delayed input at sample i, on the line that starts at sample k. */
INLINE dual input_at(const filter *f, int c, int64_t k, int64_t i) {
    const dual level = constant(input_sample(f->run, k, CHANNEL_INPUT[c]));
    if (k < -f->run->earlier || !DELAYED[c]) return level;
    return level + (constant(elapsed(f->run, k, i)) - f->steady->model.delay[c]) * input_slope(f, c, k);
}

/* What channel c adds directly to output j at sample i. */
INLINE dual direct_term(const filter *f, int j, int c, int64_t i) {
    const continuous *m = &f->steady->model;
    if (!FEEDTHROUGH) return ZERO;
    const int64_t k = DELAYED[c] ? sample_before(f->run, i, m->delay[c][0], f->linear[CHANNEL_INPUT[c]]) : i;
    return mul(m->D[j][c], input_at(f, c, k, i));
}

/* Row j of D u(t - delay) at sample i. */
INLINE dual feedthrough(const filter *f, int j, int64_t i) {
    dual sum = ZERO;
    EACH(c, FEEDTHROUGH ? CHANNELS : 0) sum += direct_term(f, j, c, i);
    return sum;
}

/* Add to x what channel c does between samples i and i + 1. Its input is a line, and a delay puts corners
 * inside the interval; each corner adds the responses to a step and a ramp over the time that is left. */
ROUTINE void add_input(filter *f, int c, const transition *whole, int64_t i, dual *x) {
    const continuous *m = &f->steady->model;
    const sg_run *run = f->run;
    int64_t k = DELAYED[c] ? sample_before(run, i, m->delay[c][0], 1) : i;
    const dual level = input_at(f, c, k, i);
    double slope = input_slope(f, c, k);
    EACH(s, STATES) x[s] += mul(whole->step[c][s], level) + whole->ramp[c][s] * slope;
    for (k++; DELAYED[c] && k <= i; k++) {
        const double left = elapsed(run, k, i + 1) - m->delay[c][0];
        if (left <= 0) break;
        const double now = input_sample(run, k, CHANNEL_INPUT[c]), before = input_sample(run, k - 1, CHANNEL_INPUT[c]);
        const double jump = slope != 0 ? 0 : now - before, bend = input_slope(f, c, k) - slope;
        const transition *part = transition_over(f, left, SLOTS + c);
        dual moved[STATES];
        state_change(part->phi_minus_I, m->B[c], moved);
        EACH(s, STATES) {
            const double rate = (m->B[c][s][0] + moved[s][0]) * jump + part->step[c][s][0] * bend;
            x[s] += part->step[c][s] * jump + part->ramp[c][s] * bend - slopes(m->delay[c]) * rate;
        }
        slope += bend;
    }
}

/* Move a state from sample i to sample i + 1. */
INLINE void advance(filter *f, const transition *over, int64_t i, dual *x) {
    dual moved[STATES];
    state_change(over->phi_minus_I, x, moved);
    EACH(c, CHANNELS) add_input(f, c, over, i, moved);
    SMALL EACH(s, STATES) x[s] += moved[s];
}

/* The time update from sample i to sample i + 1. A `steady` filter leaves P alone. */
INLINE void time_update(filter *f, int64_t i, int steady, dual *x, matrix P) {
    const transition *over = transition_after(f, i);
    advance(f, over, i, x);
    if (!steady) predict_covariance(over->phi_minus_I, over->Q, P);
}

/* The measurement update by output j, whose innovation is eta and whose sample noise has the variance R.
 * A `steady` filter takes the gain of d and leaves P alone. Returns the variance of eta. */
INLINE dual measurement_update(const steady_filter *d, int j, dual eta, dual R, int steady, dual *x, matrix P) {
    dual gain[STATES], S = d->S[j];
    if (steady) SMALL EACH(k, STATES) gain[k] = d->K[j][k];
    else S = update_covariance(&d->model, j, R, P, gain);
    update_state(gain, eta, x);
    return S;
}

/* Output j at sample i, less its prediction from the state x. NaN if it is missing. */
INLINE dual residual(const filter *f, int j, int64_t i, const dual *x) {
    const dual measured = constant(sample(&f->run->y, i, j)) - f->offset[j];
    return measured - feedthrough(f, j, i) - observe(&f->steady->model, j, x);
}

/* The variance of the noise on one sample. */
INLINE dual sample_noise(const filter *f, int j, int64_t i) {
    const double error = f->run->yerr.data ? sample(&f->run->yerr, i, j) : 0;
    return f->steady->model.R[j] + constant(error > 0 ? error * error : 0);
}

/* The covariance that a run starts from. */
INLINE void initial_covariance(const steady_filter *d, int initial, matrix P) {
    if (initial == SG_CONSTANT) memset(P, 0, sizeof d->P);
    else memcpy(P, initial == SG_STATIONARY ? d->stationary : d->P, sizeof d->P);
}

/* Everything that a group's filter needs for one run. */
ROUTINE int steady_filter_for(const sg_problem *problem, const sg_run *run, const double *theta, int count, int g,
                       series *s, steady_filter *steady, int64_t *memory) {
    steady_filter *d = &steady[g];
    int status = discrete_model(theta, problem->free, count, g, run->dt, s, d);
    if (status) return status;
    EACH(j, run->yerr.data ? OUTPUTS : 0) {
        int64_t i = 0;
        while (i + 1 < run->samples && !(sample(&run->yerr, i, j) > 0)) i++;
        if (sample(&run->yerr, i, j) > 0) d->R[j][0] += pow(sample(&run->yerr, i, j), 2);
    }
    if (problem->initial == SG_STATIONARY && (status = stationary_covariance(d))) return status;
    return steady_state(d, g ? steady : NULL, memory);
}
