/* ---- The criterion: initial states, the sum over runs, and the noise scale ----
 *
 * The steady filter is exact if the initial state has covariance P. Any other start differs from that by a
 * state x0 of covariance Delta, which enters the residuals linearly: -2 log L gains x0' Delta^-1 x0 and
 * log det(I + Delta W), where W is the information that the run holds on x0.
 */
#pragma once
#include "pieces.h"
#include "values.h"

typedef struct {
    plain W;
    double b[STATES];   /* the sum of squares is its value at x0 = 0, less 2 b' x0, plus x0' W x0 */
} normal_equations;

typedef struct {
    double squares, logarithms, count; /* of the likelihood */
    double index, windows;             /* of IPI */
    double restart;                    /* for IPI, how the likelihood's own x0 changes `squares` */
    double peak;
} totals;

INLINE int first_offset(const sg_problem *problem, int run) {
    return PARAMETERS + OUTPUTS * (problem->offsets_of ? problem->offsets_of[run] : run);
}

INLINE int state_place(const task *t, int i) { return place(t->parameters + OUTPUTS + i); }

INLINE void read_normal_equations(const task *t, const sums *s, normal_equations *e) {
    EACH(i, STATES) {
        e->b[i] = -entry(s->gram, state_place(t, i), t->first_group * LANES);
        EACH(j, STATES) e->W[i][j] = entry(s->gram, state_place(t, i), state_place(t, j));
    }
}

/* What the start of the run says of x0, under the likelihood or under IPI. */
ROUTINE int start_equations(workspace *space, const int *horizons, int window, normal_equations *e) {
    task *t = &space->task;
    const sg_run outputs = t->run;
    const int64_t head = t->complete ? MIN(t->run.samples, t->memory) : forgotten_by(t, space->workers, 0, t->run.samples);
    memset(t->start, 0, sizeof t->start);
    t->horizons = horizons, t->window = window;
    t->start_only = 1, t->first_group = (t->parameters + OUTPUTS) / PER_GROUP, t->run.rows = t->run.residuals = NULL;
    const int status = sum_run(space, head);
    read_normal_equations(t, &space->workers->sums, e);
    t->start_only = t->first_group = 0, t->run = outputs;
    return status;
}

INLINE void start_covariance(const task *t, plain Delta) {
    const steady_filter *d = t->steady;
    const int stationary = t->problem->initial == SG_STATIONARY;
    EACH(i, STATES) EACH(j, STATES) Delta[i][j] = (stationary ? d->stationary[i][j][0] : 0) - d->P[i][j][0];
}

/* The covariance of x0 given the run. Without a prior W may be nearly singular, and its inverse would keep no
 * digit of what is known well, so `a` holds the factors of W = L D L' instead, with 1/D on the diagonal. */
typedef struct {
    plain a;
    int with_prior;
} posterior;

/* An unknown constant gets a prior too wide to matter, so that states which the run cannot tell apart do no harm. */
ROUTINE void find_posterior(const task *t, normal_equations *e, int with_prior, posterior *p) {
    if ((p->with_prior = with_prior)) {
        plain Delta;
        start_covariance(t, Delta), resolvent(Delta, e->W, p->a, 0), plain_product(p->a, Delta, p->a);
        return;
    }
    memcpy(p->a, e->W, sizeof p->a);
    EACH(k, STATES) {
        const double least = 1e-13 * e->W[k][k];
        p->a[k][k] = least > 1e-300 && p->a[k][k] > -least / 2 ? 1 / (p->a[k][k] + least) : 0;
        for (int i = k + 1; i < STATES; i++) {
            p->a[i][k] = p->a[k][i] * p->a[k][k];
            for (int j = i; j < STATES; j++) p->a[i][j] -= p->a[i][k] * p->a[k][j];
        }
    }
}

ROUTINE void posterior_times(posterior *p, const double *x, double *out) {
    if (p->with_prior) {
        plain_times(p->a, x, out);
        return;
    }
    EACH(i, STATES) {
        out[i] = x[i];
        EACH(j, i) out[i] -= p->a[i][j] * out[j];
    }
    for (int i = STATES - 1; i >= 0; i--) {
        out[i] *= p->a[i][i];
        for (int j = i + 1; j < STATES; j++) out[i] -= p->a[j][i] * out[j];
    }
}

/* The likelihood's x0 into `start`, with prior_slope = Delta^-1 x0. Returns log det(I + Delta W), and leaves its
 * inverse in M. */
ROUTINE double likely_start(const task *t, normal_equations *e, double *start, double *prior_slope, plain M) {
    plain Delta, mirror;
    double logarithm = 0;
    memset(prior_slope, 0, STATES * sizeof *prior_slope);
    if (t->complete && t->problem->initial != SG_PREDICTOR) {
        start_covariance(t, Delta);
        logarithm = resolvent(Delta, e->W, M, 1);
    }
    if (t->problem->initial == SG_STATIONARY) {
        plain_transpose(M, mirror), plain_times(mirror, e->b, prior_slope), plain_times(Delta, prior_slope, start);
    } else {
        posterior known;
        find_posterior(t, e, 0, &known), posterior_times(&known, e->b, start);
    }
    return logarithm;
}

/* Add the derivatives of the start's two terms to the sums. */
ROUTINE void add_start_terms(const task *t, sums *s, normal_equations *e, const double *prior_slope, plain M) {
    plain Delta, by_Delta, by_W;
    start_covariance(t, Delta), plain_product(e->W, M, by_Delta), plain_product(M, Delta, by_W);
    for (int g = 0; g * PER_GROUP < t->parameters; g++) {
        const steady_filter *d = &t->steady[g];
        matrix W, mirror;
        memcpy(W, d->information, sizeof W);
        EACH(i, STATES) EACH(j, STATES) mirror[i][j] = d->closed[j][i];
        gramian(mirror, W, t->run.samples, t->memory);
        EACH(i, STATES) EACH(j, STATES) {
            const vec change = (t->problem->initial == SG_STATIONARY ? d->stationary[i][j] : ZERO) - d->P[i][j];
            s->d_log_det[g] += by_Delta[i][j] * change + by_W[i][j] * W[i][j];
            s->d_quadratic[g] += prior_slope[i] * prior_slope[j] * change;
        }
    }
}

/* Eliminate x0 from the run's sums, and add them to the gradient and the matrices. Where x0 can do all that an
 * entry does, only rounding is left of that entry's slopes, and they are dropped. */
ROUTINE double add_gradient(const task *t, const sums *s, int run, const double *prior_slope, sg_point *point) {
    const sg_problem *problem = t->problem;
    const int size = problem->free_count, states = t->estimated ? STATES : 0;
    int target[PARAMETERS + OUTPUTS], at[PARAMETERS + OUTPUTS], count = 0;
    EACH(k, size) {
        const int output = problem->free[k] - first_offset(problem, run);
        if (k < t->parameters || (output >= 0 && output < OUTPUTS))
            target[count] = k, at[count++] = place(k < t->parameters ? k : t->parameters + output);
    }
    double regression[PARAMETERS + OUTPUTS][STATES], spread[PARAMETERS + OUTPUTS][STATES], rest[STATES], explained = 0;
    normal_equations e;
    if (states) {
        posterior known;
        read_normal_equations(t, s, &e);
        find_posterior(t, &e, problem->initial == SG_STATIONARY && !t->horizons, &known);
        EACH(i, STATES) e.b[i] -= prior_slope[i];
        posterior_times(&known, e.b, rest);
        explained = plain_dot(rest, e.b);
        EACH(i, STATES) point->states[run * STATES + i] = t->start[i] + rest[i];
        EACH(a, count) {
            double cross[STATES];
            EACH(i, STATES) cross[i] = entry(s->gram, state_place(t, i), at[a]);
            posterior_times(&known, cross, regression[a]);
            EACH(i, t->horizons ? STATES : 0) {
                spread[a][i] = entry(s->spread, state_place(t, i), at[a]);
                EACH(j, STATES) spread[a][i] -= entry(s->spread, state_place(t, i), state_place(t, j)) * regression[a][j] / 2;
            }
        }
    }
    int absorbed[PARAMETERS + OUTPUTS];
    EACH(a, count) {
        double slope = entry(s->gram, at[a], 0), left = entry(s->gram, at[a], at[a]);
        EACH(i, states) slope += regression[a][i] * e.b[i], left -= regression[a][i] * entry(s->gram, state_place(t, i), at[a]);
        if ((absorbed[a] = left < 1e-11 * entry(s->gram, at[a], at[a]))) slope = 0;
        if (!t->horizons) slope -= s->d_quadratic[at[a] / LANES][at[a] % LANES] / 2;
        point->gradient[target[a]] += slope;
        point->gradient[size + target[a]] += s->d_log_det[at[a] / LANES][at[a] % LANES] / 2;
        EACH(b, a + 1) {
            double curvature = entry(s->gram, at[a], at[b]), covariance = entry(s->spread, at[a], at[b]);
            double *cell = &point->matrix[target[a] * size + target[b]];
            EACH(i, states) curvature -= regression[a][i] * entry(s->gram, state_place(t, i), at[b]);
            EACH(i, t->horizons ? states : 0) covariance -= regression[a][i] * spread[b][i] + regression[b][i] * spread[a][i];
            if (!absorbed[a] && !absorbed[b]) cell[0] += curvature, cell[size * size] += covariance;
            cell[2 * size * size] += entry(s->variances, at[a], at[b]) / 2;
        }
    }
    return explained;
}

ROUTINE int add_run(workspace *space, int run, sg_point *point, totals *sum) {
    task *t = &space->task;
    const sg_problem *problem = t->problem;
    sums *s = &space->workers->sums;
    normal_equations e, windowed;
    plain M;
    double likely[STATES] = {0}, prior_slope[STATES] = {0}, logarithm = 0;
    int status = SG_OK, window = 1;
    EACH(j, problem->horizons ? OUTPUTS : 0) window = MAX(window, problem->horizons[j]);
    plan_run(space);
    t->horizons = problem->horizons, t->window = window;
    if (t->estimated && (t->complete || !problem->horizons)) {
        if ((status = start_equations(space, NULL, 1, &e))) return status;
        logarithm = likely_start(t, &e, likely, prior_slope, M);
    }
    memcpy(t->start, likely, sizeof likely);
    double prior = plain_dot(prior_slope, likely);
    if (problem->horizons) {
        posterior known;
        double gap[STATES], pushed[STATES];
        if ((status = start_equations(space, problem->horizons, window, &windowed))) return status;
        find_posterior(t, &windowed, 0, &known), posterior_times(&known, windowed.b, t->start);
        EACH(i, STATES) gap[i] = likely[i] - t->start[i];
        if (t->complete) plain_times(e.W, gap, pushed);
        sum->restart += t->complete ? prior - plain_dot(gap, pushed) - 2 * plain_dot(gap, prior_slope) : (double)NAN;
        memset(prior_slope, 0, sizeof prior_slope);
        prior = 0;
    }
    if ((status = sum_run(space, t->run.samples))) return status;
    if (t->complete && problem->initial != SG_PREDICTOR && !problem->horizons && NOISES) add_start_terms(t, s, &e, prior_slope, M);
    const double explained = add_gradient(t, s, run, prior_slope, point);
    if (!problem->horizons && (explained > s->squares + prior || prior < -1e-6 * s->squares)) return SG_UNDEFINED; /* lost to rounding */
    sum->squares += s->squares + prior - (problem->horizons ? 0 : explained);
    sum->index += entry(s->gram, 0, 0) - explained;
    EACH(j, problem->horizons ? OUTPUTS : 0) sum->index += s->windows * rounding_of(t, j) * (problem->weights ? problem->weights[j] : 1);
    if (!run || s->peak > sum->peak) sum->peak = s->peak, point->loudest[0] = run, point->loudest[1] = s->loudest;
    sum->logarithms += s->logarithms + logarithm, sum->count += s->count, sum->windows += s->windows;
    point->has_spread &= space->in_lanes;
    return SG_OK;
}

/* Move theta to the noise scale that suits the data, and combine the parts of the criterion there. */
ROUTINE int profile_noise_scale(const sg_problem *problem, const totals *sum, sg_point *point) {
    const int size = problem->free_count, ipi = problem->horizons != NULL;
    const double squares = sum->squares + (isnan(sum->restart) ? 0 : sum->restart);
    double scale = problem->scale && squares > 0 ? squares / sum->count : 1;
    EACH(k, problem->scale ? size : 0) {
        const double power = problem->scale[k], value = point->theta[problem->free[k]];
        if (power == 0 || value == 0 || (problem->upper[k] > 1e300 && problem->lower[k] <= 0 && value > 0)) continue;
        const double moved = value * pow(scale, power), clamped = MAX(problem->lower[k], MIN(moved, problem->upper[k]));
        if (clamped != moved) scale = pow(clamped / value, 1 / power);
    }
    const double nll = (squares / scale + sum->logarithms + sum->count * log(scale * 6.283185307179586)) / 2;
    const double weight = ipi ? sum->count / sum->index : 1 / scale;
    double check = point->value = ipi ? sum->count / 2 * log(sum->index / sum->windows) : nll;
    point->loglike = isnan(sum->restart) ? (double)NAN : -nll;
    point->squares = squares / scale, point->start_misfit = sum->restart / scale, point->count = sum->count;
    /* IPI leaves the noise scale open. The mean of log S fixes it, and adds that mean's information. */
    const double *d_log_det = point->gradient + size, by_log_det = ipi && problem->scale ? 2 / sum->count : 0;
    double *third = point->matrix + 2 * size * size;
    EACH(a, size) {
        const double power = problem->scale ? problem->scale[a] : 0, own = third[a * size + a];
        const double stretch = power == 0 ? 1 : power == 1 ? scale : power == 0.5 ? sqrt(scale) : pow(scale, power);
        third[a * size + a] = 1 / stretch; /* the diagonal is free from here on */
        point->theta[problem->free[a]] *= stretch;
        check += point->gradient[a] = (point->gradient[a] * weight + (ipi ? 0 : d_log_det[a])) / stretch;
        EACH(b, a + 1) {
            double *cell = &point->matrix[a * size + b], *mirror = &point->matrix[b * size + a];
            const double of_variance = ipi ? by_log_det * d_log_det[a] * d_log_det[b] : a == b ? own : third[a * size + b];
            const double units = third[b * size + b] / stretch, spread = point->has_spread ? cell[size * size] : 0;
            check += mirror[0] = cell[0] = (cell[0] * weight + of_variance) * units;
            mirror[size * size] = cell[size * size] = (spread * weight * weight + of_variance) * units;
        }
    }
    return isfinite(check) ? SG_OK : SG_UNDEFINED;
}

ROUTINE int evaluate(const sg_problem *problem, sg_point *point, workspace *space) {
    task *t = &space->task;
    const size_t size = (size_t)problem->free_count;
    totals sum = {0};
    memset(point->gradient, 0, 2 * size * sizeof(double)), memset(point->matrix, 0, 3 * size * size * sizeof(double));
    memset(point->states, 0, (size_t)problem->run_count * STATES * sizeof(double));
    point->has_spread = 1, point->failed = space->workers->failed = -1, point->work = space->work = 0;
    t->problem = problem, t->parameters = t->start_only = t->first_group = 0;
    while (t->parameters < problem->free_count && problem->free[t->parameters] < PARAMETERS) t->parameters++;
    EACH(r, problem->run_count) {
        const sg_run *run = &problem->runs[r];
        const int same_filter = r && run->dt == run[-1].dt && !run->yerr.data && !run[-1].yerr.data;
        int status = SG_OK;
        t->run = *run, t->offsets = point->theta + first_offset(problem, r);
        if (problem->limit) t->run.samples = MIN(run->samples, problem->limit);
        for (int g = 0; !same_filter && !status && g * PER_GROUP < t->parameters + OUTPUTS + STATES; g++) {
            if (g && g * PER_GROUP >= t->parameters) /* no parameter moves in this group */
                EACH(i, (int)(sizeof(steady_filter) / sizeof(dual))) ((dual *)&t->steady[g])[i] = constant(((dual *)t->steady)[i][0]);
            else
                status = steady_filter_for(problem, run, point->theta, t->parameters, g, &space->workers->series, t->steady, &t->memory);
        }
        if (status) return status;
        EACH(j, OUTPUTS) t->log_variance[j] = log(t->steady[0].S[j][0]);
        status = add_run(space, r, point, &sum);
        point->failed = space->workers->failed, point->work = space->work;
        if (status) return status;
    }
    return profile_noise_scale(problem, &sum, point);
}

size_t sg_workspace_bytes(int threads) {
    return 64 + sizeof(workspace) + (size_t)MAX(1, MIN(threads, MAX_THREADS)) * sizeof(worker);
}

int sg_evaluate(const sg_problem *problem, sg_point *point, void *memory) {
    const unsigned mode = flush_subnormals();
    const int status = evaluate(problem, point, aligned(memory));
    restore_subnormals(mode);
    return status;
}
