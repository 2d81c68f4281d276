/* Scanning records, the optimiser's step and the covariance. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "kernel.h"
#include "support.h"
#include "vector.h"
#include "samples.h"

enum { SCAN_BLOCK = 256 };

INLINE double dot(const double *a, const double *b, int64_t count) {
    vec sums[4] = {{0}}, x, y;
    double total = 0;
    int64_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) UNROLLED EACH(k, 4) {
        memcpy(&x, a + i + k * LANES, sizeof x), memcpy(&y, b + i + k * LANES, sizeof y);
        sums[k] += x * y;
    }
    if (i) total = total_of(sums[0] + sums[1] + sums[2] + sums[3]);
    for (; i < count; i++) total += a[i] * b[i];
    return total;
}

void sg_scan(const sg_series *table, int columns, int64_t from, int64_t to, sg_summary *summaries, char *gaps) {
    for (int64_t at = from; at < to; at += SCAN_BLOCK) EACH(column, columns) {
        const int count = (int)MIN(SCAN_BLOCK, to - at);
        sg_summary *s = &summaries[column];
        double copy[SCAN_BLOCK];
        const double *x = (const double *)((const char *)table->data + at * table->row + column * table->column);
        if (table->type != SG_FLOAT64 || table->row != 8 || count < SCAN_BLOCK) {
            const char *first = (const char *)x;
            if (table->type == SG_FLOAT32 && table->row == 4 && count == SCAN_BLOCK) EACH(i, SCAN_BLOCK) copy[i] = ((const float *)first)[i];
            else if (table->type == SG_FLOAT64) EACH(i, count) copy[i] = *(const double *)(first + i * table->row);
            else EACH(i, count) copy[i] = sample(table, at + i, column);
            x = copy;
        }
        EACH(i, s->count ? 0 : count) if (isfinite(s->origin = x[i])) break;
        for (int i = count; i < SCAN_BLOCK; i++) copy[i] = s->origin;
        vec sum[4] = {{0}}, squares[4] = {{0}}, v;
        for (int i = 0; i < SCAN_BLOCK; i += 4 * LANES) UNROLLED EACH(k, 4) {
            memcpy(&v, x + i + k * LANES, sizeof v);
            __builtin_prefetch(x + i + k * LANES + 512);
            v -= s->origin, sum[k] += v, squares[k] += v * v;
        }
        const double total = total_of(sum[0] + sum[1] + sum[2] + sum[3]);
        if (isfinite(total)) {
            s->count += count, s->sum += total, s->squares += total_of(squares[0] + squares[1] + squares[2] + squares[3]);
            continue;
        }
        EACH(i, count) {
            const double value = x[i] - s->origin;
            if (isnan(x[i])) gaps[at / SCAN_BLOCK] = 1;
            else if (isfinite(x[i])) s->count += 1, s->sum += value, s->squares += value * value;
            else if (s->infinite < 0) s->infinite = at + i;
        }
    }
}

/* Factor the matrix, scaled by `unit` and with `ridge` (or NULL) added to its diagonal, over the entries that are not held.
 * The diagonal of L holds reciprocals. Returns 0 if it is not positive definite. */
static int cholesky(int n, const double *H, const double *unit, const int *held, const double *ridge, double *L) {
    EACH(i, n) EACH(j, i + 1) {
        const double rest = held[i] || held[j] ? i == j
                          : (H[i * n + j] + (i == j && ridge ? ridge[i] : 0)) * unit[i] * unit[j] - dot(L + i * n, L + j * n, j);
        if (i == j && !(rest > 0)) return 0;
        L[i * n + j] = i == j ? 1 / sqrt(rest) : rest * L[j * n + j];
    }
    return 1;
}

static void substitute(int n, const double *L, double *x) {
    EACH(i, n) x[i] = (x[i] - dot(L + i * n, x, i)) * L[i * n + i];
    for (int i = n - 1; i >= 0; i--) {
        x[i] *= L[i * n + i];
        EACH(j, i) x[j] -= L[i * n + j] * x[i];
    }
}

static void units_of(int n, const double *H, double *unit) {
    EACH(i, n) unit[i] = fabs(H[i * n + i]) > 0 ? 1 / sqrt(fabs(H[i * n + i])) : 0;
}

/* The power that holds at this value: at 0, only a straight step is possible. */
INLINE double power_at(const sg_region *r, int i, double value) { return value == 0 ? 1 : r->power[i]; }

/* The first-order step that takes `value` to `target`. */
static double step_to(double value, double target, double power) {
    if (power == 1) return target - value;
    const double ratio = MAX(target / value, 0);
    return value * (power == 2 ? (ratio * ratio - 1) / 2 : log(ratio));
}

/* The weight of entry i in the squared length of a step. */
static double metric(const sg_region *r, const sg_point *point, int i) {
    const double value = point->theta[r->free[i]];
    const double ratio = r->power[i] != 1 && value != 0 ? 1 / (value * value) : 0;
    return fabs(point->matrix[i * r->count + i]) / point->count + MIN(ratio, 1e300);
}

/* Minimise the damped quadratic model within a box, by active sets. The step is left in `scratch`.
 * A bound of 0 is only approached, as the model may be undefined there. */
static double minimise(const sg_region *r, const sg_point *point, double damping, double reach) {
    const int n = r->count;
    const double *H = point->matrix, *g = point->gradient;
    double *d = r->scratch, *low = d + n, *high = low + n, *unit = high + n, *move = unit + n, *slope = move + n, *ridge = slope + n, *L = ridge + n;
    int *held = r->active;
    units_of(n, H, unit);
    EACH(i, n) {
        const double value = point->theta[r->free[i]], power = power_at(r, i, value);
        low[i] = power == 0 && r->lower[i] == 0 ? -1.5 * value : step_to(value, r->lower[i], power);
        high[i] = isinf(r->upper[i]) && value > 0 ? r->upper[i] : step_to(value, r->upper[i], power);
        if (power == 0) low[i] = MAX(low[i], -1.5 * value), high[i] = MIN(high[i], reach * value);
        if (power != 0 && (r->lower[i] == 0 || (power == 2 && value > 0))) low[i] *= 0.999;
        if (power == 2 && value < 0) high[i] *= 0.999;
        ridge[i] = 1e-12 * fabs(H[i * n + i]) + damping * metric(r, point, i);
        d[i] = 0, slope[i] = g[i], held[i] = unit[i] == 0 ? SG_INERT : SG_LOOSE;
    }
    for (int round = 0; round < 3 * n + 3; round++) {
        for (double shift = 1e-11; !cholesky(n, H, unit, held, ridge, L); shift *= 10) {
            if (shift > 1e30) return 0;
            EACH(i, n) ridge[i] += shift * fabs(H[i * n + i]);
        }
        EACH(i, n) move[i] = held[i] ? 0 : -slope[i] * unit[i];
        substitute(n, L, move);
        double length = 1, worst = 0;
        int blocked = -1, released = -1;
        EACH(i, n) {
            move[i] *= unit[i];
            const double room = (move[i] < 0 ? low[i] : high[i]) - d[i];
            if (fabs(move[i]) * length > fabs(room)) length = fabs(room / move[i]), blocked = i;
        }
        EACH(i, n) d[i] += length * move[i];
        EACH(i, n) slope[i] = g[i] + dot(H + i * n, d, n) + ridge[i] * d[i];
        EACH(i, n) if (held[i] != SG_INERT && held[i] * slope[i] * unit[i] > worst) worst = held[i] * slope[i] * unit[i], released = i;
        if (blocked >= 0) held[blocked] = move[blocked] < 0 ? SG_LOWER : SG_UPPER, d[blocked] = move[blocked] < 0 ? low[blocked] : high[blocked];
        else if (released >= 0) held[released] = SG_LOOSE;
        else break;
    }
    double gain = 0;
    EACH(i, n) gain -= d[i] * (g[i] + dot(H + i * n, d, n) / 2);
    return gain;
}

double sg_gain(const sg_region *region, const sg_point *point) { return minimise(region, point, 0, INFINITY); }

double sg_step(sg_region *r, const sg_point *point, double radius, double *theta) {
    double gain;
    for (double damping = 0;;) {
        gain = minimise(r, point, damping, 1.5);
        r->length = 0;
        EACH(i, r->count) r->length += r->scratch[i] * r->scratch[i] * metric(r, point, i);
        if (!((r->length = sqrt(r->length)) > 1.2 * radius) || damping > 1e30) break;
        damping = damping > 0 ? damping * MAX(2, r->length / radius) : 0.01 * gain / (r->length * r->length) + 1e-300;
    }
    memcpy(theta, point->theta, (size_t)r->size * sizeof *theta);
    EACH(i, r->count) {
        const double value = point->theta[r->free[i]], power = power_at(r, i, value), d = r->scratch[i];
        double moved = power == 1 ? value + d : power == 2 ? value * sqrt(1 + 2 * d / value) : value * exp(d / value);
        if (fabs(moved) < 1e-290 || (r->active[i] == SG_LOWER && fabs(d * point->gradient[i]) < 1e-13 && r->lower[i] == 0)) moved = value;
        theta[r->free[i]] = MAX(r->lower[i], MIN(moved, r->upper[i]));
    }
    return gain;
}

/* Accept or reject the trial, and suit the radius to how well the model foresaw it. Returns 1 if steps have
 * become too small to show. */
static int judge(sg_region *r, sg_descent *d) {
    const double won = d->point->value - d->trial->value, step = d->promised - d->slack;
    if (!(won >= d->promised / 4)) d->radius = r->length / (won > 0 ? 2 : 3);
    else if (won > d->promised * 0.6 && d->promised > 0)
        d->radius = MAX(d->radius, r->length * (fabs(won / d->promised - 1) < 0.1 ? 5 : 2.5));
    if (!(d->rejected = !(won > 0))) {
        d->model = d->point = d->trial;
        if (d->point == d->next) d->next = d->spare, d->spare = d->point;
        d->history[d->steps++] = d->point->value;
        d->gain = sg_gain(r, d->point), d->slack = 0;
    }
    return step < 1e-4 * d->tol || (d->rejected && step < 1e-14 * fabs(d->point->value));
}

int sg_descend(sg_region *r, sg_descent *d, int until, int evaluated, sg_criterion criterion, const void *problem,
               void *workspace) {
    for (d->steps = 0;; evaluated = 1) {
        const int stalled = evaluated && judge(r, d);
        if (d->gain < d->tol) return SG_CONVERGED;
        if (stalled) return SG_STALLED;
        if (d->iteration >= until || (evaluated && d->rejected && d->watched)) return SG_PAUSED;
        d->trial = d->next;
        d->promised = sg_step(r, d->model, d->radius, d->trial->theta) + d->slack, d->iteration++;
        if (!criterion) return SG_EVALUATE;
        if (criterion(problem, d->trial, workspace)) d->trial->value = INFINITY;
        d->work += d->trial->work;
    }
}

double sg_inverse(const sg_region *r, const sg_point *point, double *inverse) {
    const int n = r->count;
    double *unit = r->scratch, *L = unit + n, inflation = 1;
    units_of(n, point->matrix, unit);
    if (!cholesky(n, point->matrix, unit, r->active, NULL, L)) return INFINITY;
    EACH(i, n) {
        double *column = inverse + i * n;
        EACH(j, n) column[j] = i == j && !r->active[i];
        substitute(n, L, column);
        inflation = MAX(inflation, column[i]);
        EACH(j, n) column[j] *= unit[i] * unit[j];
    }
    return inflation;
}

double sg_colour(double *x, int64_t count) {
    double worst = 0;
    for (int lags = 8; count >= 16; lags = 2) {
        const double power = dot(x, x, count);
        for (int k = 1; k <= lags && power > 0; k++)
            worst = MAX(worst, fabs(dot(x, x + k, count - k)) / power * sqrt((double)count));
        count /= 2;
        for (int64_t i = 0; i < count; i++) x[i] = x[2 * i] + x[2 * i + 1];
    }
    return worst;
}
