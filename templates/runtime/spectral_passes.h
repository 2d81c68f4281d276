/* ---- Criteria in frequency: one pass gives the value, the gradient and the Gauss-Newton matrix ---- */
#pragma once
#include "spectral_values.h"

void sg_prepare(sg_sweep *sweep) {
    const int paths = sweep->spectrum ? OUTPUTS : OUTPUTS * INPUTS, linear = sweep->residual == SG_LINEAR;
    const int parts = sweep->spectrum || sweep->residual == SG_MAGNITUDE ? 1 : 2, whittle = sweep->spectrum && linear;
    double count = 0, constant = 0, power = 0, last = 0, share = 0;
    for (int64_t k = 0; k < sweep->frequencies * paths; k++) {
        const double weight = sweep->weights[sweep->spectrum ? k / ROOM(paths) : k];
        const double re = sweep->values[sweep->spectrum ? k : 2 * k], im = sweep->spectrum ? 0 : sweep->values[2 * k + 1];
        const double size = sweep->spectrum ? re : fabs(re) + fabs(im);
        if (!(weight > 0 && size < HUGE_VAL && (size > 0 || (linear && !sweep->spectrum)))) continue;
        if (weight != last) share = whittle ? weight * (1 - log(weight)) + lgamma(weight) : -0.5 * parts * log(weight);
        last = weight, count += parts, constant += whittle ? share + log(re) : share;
        power += linear ? weight * (re * re + im * im) : weight;
    }
    sweep->count = count, sweep->constant = constant, sweep->rounding = 1e-24 * power + 1e-300;
}

/* Add the products of the first `count` rows, of `length` vectors each, to the sums of their columns. */
ROUTINE void add_products(spectral_space *space, const int *columns, int count, int length) {
    space->work += count * (count + 8) * length * 0.2;
    EACH(i, TILE - 1) EACH(k, length) space->rows[count + i][k] = ZERO;
    for (int i = 0; i < count; i += TILE) for (int j = 0; j <= i; j += TILE) {
        vec tile[TILE][TILE] = {{ZERO}};
        EACH(k, length) UNROLLED EACH(a, TILE) UNROLLED EACH(b, TILE)
            tile[a][b] += space->rows[i + a][k] * space->rows[j + b][k];
        UNROLLED EACH(a, TILE) UNROLLED EACH(b, TILE) if (i + a < count && j + b <= i + a) {
            const int high = MAX(columns[i + a], columns[j + b]), low = MIN(columns[i + a], columns[j + b]);
            space->sums[high * (high + 1) / 2 + low] += tile[a][b];
        }
    }
}

/* One path's rows, for the vectors of frequencies from `at`. */
ROUTINE void add_response(const sg_sweep *sweep, spectral_space *space, int path, int64_t at, int vectors) {
    const int parts = sweep->residual == SG_MAGNITUDE ? 1 : 2;
    const int64_t end = sweep->frequencies;
    int columns[1 + PARAMETERS] = {0}, slots[1 + PARAMETERS], count = 1;
    for (int slot = RESPONSE_START[path] + 1; slot < RESPONSE_START[path + 1]; slot++)
        if (space->column[RESPONSE_BY[slot]] >= 0) columns[count] = space->column[RESPONSE_BY[slot]], slots[count++] = slot;
    EACH(b, vectors) {
        const int64_t from = at + b * LANES;
        const cvec *model = space->slots[b], G = model[RESPONSE_START[path]];
        const vec re = gather(sweep->values + 2 * path, 2 * OUTPUTS * INPUTS, from, end);
        const vec im = gather(sweep->values + 2 * path + 1, 2 * OUTPUTS * INPUTS, from, end);
        const vec weight = gather(sweep->weights + path, OUTPUTS * INPUTS, from, end), size = lane_abs(re) + lane_abs(im);
        const vec scale = lane_sqrt(lane_abs(weight));
        mask used = (mask)((weight > 0) & (size < HUGE_VAL));
#define PUT(row, z) /* for magnitudes, the next vector overwrites the imaginary part */ \
    space->rows[row][parts * b] = CHOOSE(used, (z).re, 0), space->rows[row][parts * b + 1] = CHOOSE(used, (z).im, 0)
        if (sweep->residual == SG_LINEAR) {
            PUT(0, complex_of(scale * (G.re - re), scale * (G.im - im)));
            for (int i = 1; i < count; i++) {
                const cvec slope = {scale * model[slots[i]].re, scale * model[slots[i]].im};
                PUT(i, slope);
            }
            continue;
        }
        const cvec inverse = complex_inverse(G.re, G.im), ratio = complex_times(complex_of(re, im), inverse);
        const cvec error = complex_log(ratio.re, ratio.im), factor = {scale * inverse.re, scale * inverse.im};
        used &= (mask)(size > 0);
        PUT(0, complex_of(-scale * error.re, -scale * error.im));
        for (int i = 1; i < count; i++) {
            const cvec slope = complex_times(model[slots[i]], factor);
            PUT(i, slope);
        }
#undef PUT
    }
    add_products(space, columns, count, parts * vectors);
}

/* row += weight * Re(a conj(b)) over two slots, in the row of this column, which is begun if there is none. */
ROUTINE void add_power(spectral_space *space, int *columns, int *row_of, int *count, int column, double weight, int a,
                       int b, int vectors) {
    if (row_of[column] < 0) {
        columns[*count] = column, row_of[column] = (*count)++;
        EACH(k, vectors) space->rows[row_of[column]][k] = ZERO;
    }
    vec *row = space->rows[row_of[column]];
    EACH(k, vectors) row[k] += weight * (space->slots[k][a].re * space->slots[k][b].re + space->slots[k][a].im * space->slots[k][b].im);
}

/* One output's rows. Returns its share of Whittle's sum of averages * (P/S - 1 - log(P/S)). */
ROUTINE vec add_spectrum(const sg_sweep *sweep, spectral_space *space, int output, int64_t at, int vectors) {
    int columns[1 + PARAMETERS] = {0}, row_of[1 + PARAMETERS] = {0}, count = 1;
    vec misfit = ZERO;
    EACH(k, PARAMETERS) row_of[1 + k] = -1;
    EACH(b, vectors) space->rows[0][b] = ZERO;
    EACH(noise, NOISES) {
        const int first = NOISE_START[output * NOISES + noise], end = NOISE_START[output * NOISES + noise + 1];
        const double factor = NOISE_KIND[noise] == 2 ? 2 * sweep->dt : 2, *level = space->level[noise];
        EACH(k, first < end ? 1 + PARAMETERS : 0) if (level[k] != 0 && space->column[k] >= 0)
            add_power(space, columns, row_of, &count, space->column[k], factor * level[k], first, first, vectors);
        for (int slot = first + 1; slot < end; slot++) if (space->column[NOISE_BY[slot]] >= 0)
            add_power(space, columns, row_of, &count, space->column[NOISE_BY[slot]], 2 * factor * level[0], slot, first, vectors);
    }
    EACH(b, vectors) {
        const vec measured = gather(sweep->values + output, OUTPUTS, at + b * LANES, sweep->frequencies);
        const vec averages = gather(sweep->weights, 1, at + b * LANES, sweep->frequencies);
        const mask used = (mask)((averages > 0) & (measured > 0) & (measured < HUGE_VAL));
        const vec scale = lane_sqrt(lane_abs(averages)), inverse = 1 / space->rows[0][b], ratio = measured * inverse;
        const vec logarithm = lane_log(ratio);
        misfit += CHOOSE(used, averages * (ratio - 1 - logarithm), 0);
        space->rows[0][b] = CHOOSE(used, scale * (sweep->residual == SG_LINEAR ? 1 - ratio : -logarithm), 0);
        for (int i = 1; i < count; i++) space->rows[i][b] = CHOOSE(used, space->rows[i][b] * inverse * scale, 0);
    }
    add_products(space, columns, count, vectors);
    return misfit;
}

ROUTINE int finish(const sg_sweep *sweep, const spectral_space *space, double misfit, sg_point *point) {
    const int n = sweep->free_count, whittle = sweep->spectrum && sweep->residual == SG_LINEAR;
    point->squares = total_of(space->sums[0]) + (whittle ? 0 : sweep->rounding);
    const double variance = whittle ? 1 : point->squares / sweep->count, weight = 1 / variance;
    double check = point->value = sweep->constant + (whittle ? misfit : sweep->count / 2 * (log(2 * PI * variance) + 1));
    memset(point->gradient, 0, (size_t)n * sizeof(double)), memset(point->matrix, 0, (size_t)(n * n) * sizeof(double));
    for (int i = 1; i < space->columns; i++) {
        const vec *sums = space->sums + i * (i + 1) / 2;
        const int a = space->entry[i] - 1;
        point->gradient[a] = total_of(sums[0]) * weight;
        for (int j = 1; j <= i; j++) {
            const int b = space->entry[j] - 1;
            point->matrix[a * n + b] = point->matrix[b * n + a] = total_of(sums[j]) * weight;
        }
        check += point->gradient[a] + point->matrix[a * n + a];
    }
    point->loglike = -point->value, point->count = sweep->count, point->has_spread = 0, point->failed = -1;
    point->work = (double)sweep->frequencies * (8 + SLOTS) + space->work;
    return isfinite(check) ? SG_OK : SG_UNDEFINED;
}

ROUTINE int run_pass(const sg_sweep *sweep, sg_point *point, void *memory, int spectrum) {
    const unsigned mode = flush_subnormals();
    spectral_space *space = set_up(point->theta, sweep->free, sweep->free_count, memory);
    vec misfit = ZERO;
    memset(space->sums, 0, sizeof(vec) * (size_t)(space->columns * (space->columns + 1) / 2));
    space->work = 0;
    for (int64_t at = 0; at < sweep->frequencies; at += BLOCK * LANES) {
        const int vectors = (int)MIN(BLOCK, (sweep->frequencies - at + LANES - 1) / LANES);
        EACH(b, vectors) {
            const vec angular = angular_of(gather(sweep->f, 1, at + b * LANES, sweep->frequencies));
            (spectrum ? noise_paths : responses)(space->coefficient, angular, space->slots[b]);
        }
        if (spectrum) EACH(output, OUTPUTS) misfit += add_spectrum(sweep, space, output, at, vectors);
        else EACH(path, OUTPUTS * INPUTS) add_response(sweep, space, path, at, vectors);
    }
    int status = finish(sweep, space, total_of(misfit), point);
    EACH(noise, spectrum * NOISES) if (!(space->level[noise][0] >= 0)) status = SG_UNDEFINED;
    restore_subnormals(mode);
    return status;
}

int sg_fit_response(const sg_sweep *sweep, sg_point *point, void *memory) { return run_pass(sweep, point, memory, 0); }
int sg_fit_spectrum(const sg_sweep *sweep, sg_point *point, void *memory) { return run_pass(sweep, point, memory, 1); }
