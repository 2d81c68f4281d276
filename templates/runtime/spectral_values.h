/* ---- Responses and densities, for callers ---- */
#pragma once
#include "complex_lanes.h"
#include "point.h"
#include "spectral.h"

enum { BLOCK = 8, TILE = 3 }; /* vectors of frequencies that are evaluated together; the side of a block of sums */

typedef struct {
    cvec slots[BLOCK][ROOM(SLOTS)];
    vec rows[1 + PARAMETERS + TILE][2 * BLOCK];    /* weighted residuals, and their derivatives */
    vec sums[(2 + PARAMETERS) * (1 + PARAMETERS) / 2]; /* the lower triangle of their products */
    double coefficient[ROOM(COEFFICIENTS)], level[ROOM(NOISES)][1 + PARAMETERS];
    int column[1 + PARAMETERS]; /* by the numbers of the tables BY: 0 for the value, 1 + its place in `free`, or -1 */
    int columns, entry[1 + PARAMETERS]; /* and for each column, its place in the caller's arrays */
    double work; /* about the nanoseconds that the products took */
} spectral_space;

size_t sg_spectral_bytes(void) { return 64 + MAX(sizeof(spectral_space), sizeof(dual) * (DERIVED + STATE_SPACE)); }

ROUTINE spectral_space *set_up(const double *theta, const int *free, int free_count, void *memory) {
    spectral_space *space = aligned(memory);
    memset(space->level, 0, sizeof space->level);
    find_coefficients(theta, space->coefficient, space->level);
    memset(space->column, -1, sizeof space->column);
    space->column[0] = space->entry[0] = 0, space->columns = 1;
    EACH(k, free_count) if (free[k] >= 0 && free[k] < PARAMETERS && space->column[1 + free[k]] < 0)
        space->entry[space->columns] = 1 + k, space->column[1 + free[k]] = space->columns++;
    return space;
}

/* The numbers x[stride * k] from k = at. Lanes from `end` on hold 0. */
INLINE vec gather(const double *x, int64_t stride, int64_t at, int64_t end) {
    vec result = ZERO;
    if (at + LANES <= end) UNROLLED EACH(lane, LANES) result[lane] = x[stride * (at + lane)];
    else EACH(lane, end - at) result[lane] = x[stride * (at + lane)];
    return result;
}

/* The formulas take omega > 0: a negative frequency gives the conjugate, and 0 is approached. */
INLINE vec angular_of(vec f) { return CHOOSE(f == 0, 1e-50, 2 * PI * lane_abs(f)); }

ROUTINE void scatter(const cvec *z, const double *f, int64_t at, int64_t end, double *out) {
    EACH(lane, MIN(LANES, end - at))
        out[2 * (at + lane)] = z->re[lane], out[2 * (at + lane) + 1] = f[at + lane] < 0 ? -z->im[lane] : z->im[lane];
}

void sg_response(const double *theta, const double *f, int64_t frequencies, const int *free, int free_count,
                 double *out, void *memory) {
    spectral_space *space = set_up(theta, free, free_count, memory);
    memset(out, 0, 2 * sizeof *out * (size_t)((1 + free_count) * OUTPUTS * INPUTS * frequencies));
    for (int64_t at = 0; at < frequencies; at += LANES) {
        responses(space->coefficient, angular_of(gather(f, 1, at, frequencies)), space->slots[0]);
        EACH(path, OUTPUTS * INPUTS) for (int slot = RESPONSE_START[path]; slot < RESPONSE_START[path + 1]; slot++) {
            const int column = space->column[RESPONSE_BY[slot]];
            if (column < 0) continue;
            const int64_t row = space->entry[column] * OUTPUTS * INPUTS + path;
            scatter(&space->slots[0][slot], f, at, frequencies, out + 2 * row * frequencies);
        }
    }
}

/* total += weight * a * conj(b) */
INLINE void add_cross(cvec *total, double weight, cvec a, cvec b) {
    total->re += weight * (a.re * b.re + a.im * b.im), total->im += weight * (a.im * b.re - a.re * b.im);
}

/* Add one noise's share of the cross-density of outputs i and j, by column. */
ROUTINE void add_density(const spectral_space *space, int i, int j, int noise, double factor, cvec *totals) {
    const int *a = &NOISE_START[i * NOISES + noise], *b = &NOISE_START[j * NOISES + noise], *column = space->column;
    const cvec *slots = space->slots[0];
    const double *level = space->level[noise];
    if (a[0] == a[1] || b[0] == b[1]) return;
    EACH(k, 1 + PARAMETERS) if (level[k] != 0 && column[k] >= 0)
        add_cross(&totals[column[k]], factor * level[k], slots[*a], slots[*b]);
    for (int slot = a[0] + 1; slot < a[1]; slot++) if (column[NOISE_BY[slot]] >= 0)
        add_cross(&totals[column[NOISE_BY[slot]]], factor * level[0], slots[slot], slots[*b]);
    for (int slot = b[0] + 1; slot < b[1]; slot++) if (column[NOISE_BY[slot]] >= 0)
        add_cross(&totals[column[NOISE_BY[slot]]], factor * level[0], slots[*a], slots[slot]);
}

void sg_density(const double *theta, const double *f, int64_t frequencies, const int *free, int free_count,
                const double *factors, double *out, void *memory) {
    spectral_space *space = set_up(theta, free, free_count, memory);
    cvec totals[1 + PARAMETERS];
    memset(out, 0, 2 * sizeof *out * (size_t)((1 + free_count) * OUTPUTS * OUTPUTS * frequencies));
    for (int64_t at = 0; at < frequencies; at += LANES) {
        noise_paths(space->coefficient, angular_of(gather(f, 1, at, frequencies)), space->slots[0]);
        EACH(i, OUTPUTS) EACH(j, i + 1) {
            EACH(column, space->columns) totals[column] = (cvec){ZERO, ZERO};
            EACH(noise, NOISES) if (factors[NOISE_KIND[noise]] != 0)
                add_density(space, i, j, noise, factors[NOISE_KIND[noise]], totals);
            EACH(column, space->columns) {
                double *first = out + 2 * frequencies * space->entry[column] * OUTPUTS * OUTPUTS;
                if (i != j) scatter(&totals[column], f, at, frequencies, first + 2 * frequencies * (i * OUTPUTS + j));
                totals[column].im = i == j ? ZERO : -totals[column].im;
                scatter(&totals[column], f, at, frequencies, first + 2 * frequencies * (j * OUTPUTS + i));
            }
        }
    }
}

ROUTINE void write_all(void (*find)(const dual *, double, dual *), int size, const double *theta, double dt, int count,
                       double *out, dual *found) {
    for (int g = 0; !g || g * PER_GROUP < count; g++) {
        dual seeds[ROOM(PARAMETERS)] = {ZERO};
        EACH(i, PARAMETERS) seeds[i] = seeded(theta[i], i, g);
        memset(found, 0, (size_t)size * sizeof *found);
        find(seeds, dt, found);
        write_duals(found, 1, size, 0, 1, g, count, size, out, 0);
    }
}

void sg_spectral_derived(const double *theta, int count, double *out, void *memory) {
    write_all(derived_quantities, DERIVED, theta, 0, count, out, aligned(memory));
}

void sg_spectral_continuous(const double *theta, double dt, int count, double *out, void *memory) {
    write_all(state_space, STATE_SPACE, theta, dt, count, out, aligned(memory));
}
