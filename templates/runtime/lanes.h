/* ---- The steady filter of one output, with lanes across time ----
 *
 * In the difference form of the star basis, with the operator q = z - 1, the predictor is
 *
 *   prediction = (k(q) y + b(q) u + xi(q) impulse) / c(q),     eta = y - prediction - taps * u
 *
 * Each signal passes through its own filter 1/c, whose state j holds q^j / c of the signal. One more such
 * filter gives the sensitivity to c, so the states are the regressors for every coefficient at O(n) cost.
 * LANES stretches of the record run side by side.
 */
#pragma once
#include "sums.h"

enum {
    OF_Y = 0,                    /* the filters, in order; OF_Y exists only with process noise */
    OF_U = NOISES > 0,
    OF_FIT = OF_U + CHANNELS,    /* of y - prediction with process noise, else of the prediction */
    OF_IMPULSE,                  /* carries the initial state, and is left out once that has died away */
    FILTERS,
    ORDER = FILTERS * STATES,
    TAPS = CHANNELS * TAPS_EACH,
    REGRESSORS = ORDER + TAPS + 1, /* the states, the taps and the constant 1 */
    FEEDS = 1 + CHANNELS * MAX(TAPS_EACH, 1),
    RING = STATES <= 16 ? 16 : 32,
    WIDTH = (ORDER + LANES - 1) / LANES
};

/* A matrix on the states of all filters, by column. */
typedef union {
    vec lanes[ORDER][WIDTH];
    double column[ORDER][WIDTH * LANES];
} lane_matrix;

typedef struct {
    double c[STATES], weight[ORDER], tap[ROOM(TAPS)], offset;
    int64_t lag[FEEDS];          /* feed 0 is y; then each channel's oldest sample, and its next */
    lane_matrix change;               /* one step without data, less the identity */
} predictor;

/* Sums over windows. Products of filter states that are not here follow from these: see complete_gram. */
typedef struct {
    vec same[FILTERS][FILTERS][STATES], next[FILTERS][FILTERS][STATES]; /* state j times state j, j + 1 */
    vec level[FILTERS];          /* state 0 */
    vec raw[TAPS + 1][REGRESSORS]; /* each tap, and last the window's newest eta, times the regressors */
    vec lagged[STATES];          /* the window's first eta times its k-th */
    double peak;                 /* the largest sum of eta^2 over one tile, and where that begins */
    int64_t loudest;
} moments;

/* The lanes' states, and the residuals that are already known beyond them. */
typedef struct {
    vec z[ORDER], ahead[STATES];
} lane_states;

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})
#endif
#define EXCHANGE(v, step, low, high)                                  \
    UNROLLED EACH(i, LANES) if (!(i & step)) {                        \
        const vec a = v[i], b = v[i + step];                          \
        v[i] = SHUFFLE(a, b, low), v[i + step] = SHUFFLE(a, b, high); \
    }
#define LIST(...) __VA_ARGS__

INLINE void transpose(vec *v) {
#if LANES == 8
    EXCHANGE(v, 1, LIST(0, 8, 2, 10, 4, 12, 6, 14), LIST(1, 9, 3, 11, 5, 13, 7, 15))
    EXCHANGE(v, 2, LIST(0, 1, 8, 9, 4, 5, 12, 13), LIST(2, 3, 10, 11, 6, 7, 14, 15))
    EXCHANGE(v, 4, LIST(0, 1, 2, 3, 8, 9, 10, 11), LIST(4, 5, 6, 7, 12, 13, 14, 15))
#elif LANES == 4
    EXCHANGE(v, 1, LIST(0, 4, 2, 6), LIST(1, 5, 3, 7))
    EXCHANGE(v, 2, LIST(0, 1, 4, 5), LIST(2, 3, 6, 7))
#else
    EXCHANGE(v, 1, LIST(0, 2), LIST(1, 3))
#endif
}

/* Any type and stride, and indices beyond the record's ends, which repeat its first or last sample. */
ROUTINE void gather(const sg_series *s, int column, int64_t samples, int64_t first, int64_t stride, vec *tile) {
    const char *at = (const char *)s->data + column * s->column;
    const int inside = first >= 0 && first + (LANES - 1) * stride + LANES <= samples;
#define ROWS_OF(type)                                                                     \
    UNROLLED EACH(k, LANES) {                                                             \
        const char *row = at + (first + k) * s->row;                                      \
        vec v = ZERO;                                                                     \
        UNROLLED EACH(lane, LANES) v[lane] = *(const type *)(row + lane * stride * s->row); \
        tile[k] = v;                                                                      \
    }
    if (inside && s->type == SG_FLOAT64) { ROWS_OF(double) }
    else if (inside && s->type == SG_FLOAT32) { ROWS_OF(float) }
    else if (inside && s->type == SG_INT16) { ROWS_OF(int16_t) }
    else EACH(lane, stride ? LANES : 1) EACH(k, LANES) {
        const double value = sample(s, MAX(0, MIN(first + lane * stride + k, samples - 1)), column);
        if (stride) tile[k][lane] = value;
        else tile[k] = value - ZERO;
    }
    EACH(lane, inside ? LANES : 0)
        for (int k = 0; k < LANES; k += s->row > 16 ? 2 : s->row > 8 ? 4 : 8)
            __builtin_prefetch(at + (first + lane * stride + 64 + k) * s->row);
}

/* tile[k] = sample first + k of every lane, where the lanes lie `stride` apart. */
INLINE void load_tile(const sg_series *s, int column, int64_t samples, int64_t first, int64_t stride, vec *tile) {
    if (s->type != SG_FLOAT64 || s->row != 8 || first < 0 || first + (LANES - 1) * stride + LANES > samples) {
        gather(s, column, samples, first, stride, tile);
        return;
    }
    const double *at = (const double *)((const char *)s->data + column * s->column) + first;
    vec v[LANES];
    UNROLLED EACH(lane, LANES) {
        memcpy(&v[lane], at + lane * stride, sizeof(vec));
        __builtin_prefetch(at + lane * stride + 96);
    }
    transpose(v);
    UNROLLED EACH(k, LANES) tile[k] = v[k];
}

/* One sample. `feed` holds y less its offset, then the inputs. Returns eta. */
INLINE vec predictor_step(const predictor *p, int filters, const vec *feed, vec *z) {
    vec signal[FILTERS], fit = NOISES ? feed[0] : ZERO;
    UNROLLED EACH(i, filters * STATES) if (i / STATES != OF_FIT) fit += (NOISES ? -p->weight[i] : p->weight[i]) * z[i];
    vec eta = NOISES ? fit : feed[0] - fit;
    UNROLLED EACH(k, TAPS) eta -= p->tap[k] * feed[1 + k];
    signal[OF_Y] = feed[0], signal[OF_FIT] = fit, signal[OF_IMPULSE] = ZERO;
    UNROLLED EACH(c, CHANNELS) signal[OF_U + c] = feed[1 + c * MAX(TAPS_EACH, 1)];
    UNROLLED EACH(f, filters) {
        vec *state = z + f * STATES, top = signal[f];
        UNROLLED EACH(j, STATES) top -= p->c[j] * state[j];
        UNROLLED EACH(j, STATES) state[j] += j + 1 < STATES ? state[j + 1] : top;
    }
    return eta;
}

/* Run `steps` windows of `lags` samples, from sample `first` in lane 0, adding to `out` unless it is NULL. */
INLINE void sweep_with(const int filters, const int lags, const int summed, const predictor *given, const sg_run *run,
                       int64_t first, int64_t stride, int64_t steps, lane_states *at, moments *out, double *residuals) {
    const int order = filters * STATES;
    const predictor *const restrict p = given;
    vec z[ORDER], past[RING][ORDER + 1];
    moments m;
    UNROLLED EACH(i, order) z[i] = at->z[i];
#define ALL_MOMENTS(DO)                                                                                     \
    UNROLLED EACH(f, filters) {                                                                             \
        DO(level[f], old[f * STATES]);                                                                      \
        UNROLLED EACH(g, f + 1) UNROLLED EACH(j, STATES) {                                                  \
            DO(same[f][g][j], old[f * STATES + j] * old[g * STATES + j]);                                   \
            if (g < f && j + 1 < STATES) DO(next[f][g][j], old[f * STATES + j] * old[g * STATES + j + 1]);  \
        }                                                                                                   \
    }                                                                                                       \
    UNROLLED EACH(k, TAPS + 1) {                                                                            \
        UNROLLED EACH(i, order) DO(raw[k][i], (k < TAPS ? feed[1 + k] : eta) * old[i]);                     \
        UNROLLED EACH(i, MIN(k + 1, TAPS)) DO(raw[k][ORDER + i], (k < TAPS ? feed[1 + k] : eta) * feed[1 + i]); \
        DO(raw[k][ORDER + TAPS], k < TAPS ? feed[1 + k] : eta);                                             \
    }                                                                                                       \
    UNROLLED EACH(k, lags) DO(lagged[k], etas[0] * etas[k]);
#define CLEAR(name, product) m.name = ZERO
#define ADD(name, product) m.name += product
#define FLUSH(name, product) out->name += m.name * (stride ? 1.0 : 1.0 / LANES)
    if (summed) { ALL_MOMENTS(CLEAR) }
    const int64_t total = steps + lags - 1;
    mask peak = {0}, loudest = {0};
    vec before = ZERO;
    for (int64_t done = 0; done < total; done += LANES) {
        vec tiles[FEEDS][LANES];
        load_tile(&run->y, 0, run->samples, first + done, stride, tiles[0]);
        UNROLLED for (int k = 1; k < FEEDS; k++)
            load_tile(&run->u, CHANNEL_INPUT[(k - 1) / MAX(TAPS_EACH, 1)], run->earlier + run->samples,
                      run->earlier + first + done - p->lag[k], stride, tiles[k]);
        const int count = (int)MIN(LANES, total - done);
        _Pragma("GCC unroll 1") EACH(n, count) {
            const int64_t now = done + n;
            vec feed[FEEDS], old[ORDER], etas[STATES];
            UNROLLED EACH(k, FEEDS) feed[k] = k ? tiles[k][n] : tiles[0][n] - p->offset;
            UNROLLED EACH(i, order) *(lags > 1 ? &past[now & (RING - 1)][i] : &old[i]) = z[i];
            const vec eta = etas[lags - 1] = predictor_step(p, filters, feed, z);
            if (!summed && residuals) residuals[now] = eta[0];
            if (lags > 1) {
                past[now & (RING - 1)][ORDER] = eta;
                if (now < lags - 1) continue;
                UNROLLED EACH(i, order) old[i] = past[(now - lags + 1) & (RING - 1)][i];
                UNROLLED EACH(k, lags - 1) etas[k] = past[(now - lags + 1 + k) & (RING - 1)][ORDER];
            }
            if (summed) { ALL_MOMENTS(ADD) }
        }
        if (!summed) continue;
        const vec power = m.lagged[0] - before;
        const mask louder = power > (vec)peak;
        before = m.lagged[0], peak = (louder & (mask)power) | (~louder & peak), loudest = (louder & done) | (~louder & loudest);
    }
    EACH(lane, summed ? LANES : 0)
        if (((vec)peak)[lane] > out->peak) out->peak = ((vec)peak)[lane], out->loudest = first + lane * stride + loudest[lane];
    if (summed) { ALL_MOMENTS(FLUSH) }
    UNROLLED EACH(i, order) at->z[i] = lags > 1 ? past[steps & (RING - 1)][i] : z[i];
    EACH(k, lags - 1) at->ahead[k] = past[(steps + k) & (RING - 1)][ORDER];
}

typedef void sweeper(const predictor *, const sg_run *, int64_t, int64_t, int64_t, lane_states *, moments *, double *);
#define SWEEPER(name, filters, lags, summed)                                                        \
    ROUTINE void name(const predictor *p, const sg_run *run, int64_t first, int64_t stride, int64_t steps, \
                      lane_states *at, moments *out, double *residuals) {                                 \
        sweep_with(filters, lags, summed, p, run, first, stride, steps, at, out, residuals);        \
    }
SWEEPER(filter_only, FILTERS, 1, 0)
SWEEPER(likelihood_head, FILTERS, 1, 1)
SWEEPER(likelihood_body, FILTERS - 1, 1, 1)
#if IPI_LANES /* IPI's own setting, with a window of more than one sample */
SWEEPER(index_head, FILTERS, STATES, 1)
SWEEPER(index_body, FILTERS - 1, STATES, 1)
#else
#define index_head likelihood_head
#define index_body likelihood_body
#endif

/* out = a + b + a b, which is the product of I + a and I + b, less I. */
ROUTINE void compose(const lane_matrix *a, const lane_matrix *b, lane_matrix *out) {
    lane_matrix c;
    EACH(j, ORDER) EACH(w, WIDTH) {
        vec sum = ZERO;
        UNROLLED EACH(k, ORDER) sum += a->lanes[k][w] * b->column[j][k];
        c.lanes[j][w] = a->lanes[j][w] + b->lanes[j][w] + sum;
    }
    *out = c;
}

/* Give each lane its true starting state. The filter is linear, so that is the response to the stretch
 * before it, plus what is left of that stretch's own starting state. Lane 0 has its state on entry. */
ROUTINE void carry_in(const predictor *p, const sg_run *run, int64_t memory, int64_t first, int64_t length, lane_states *at) {
    const int64_t warm = MIN(memory, length);
    lane_states rest;
    lane_matrix across;
    memset(&rest, 0, sizeof rest), memset(&across, 0, sizeof across);
    filter_only(p, run, first + length - warm, length, warm, &rest, NULL, NULL);
    for (int bit = 63 - __builtin_clzll((uint64_t)length), leading = 1; memory > length && bit >= 0; bit--, leading = 0) {
        if (!leading) compose(&across, &across, &across);
        if (length >> bit & 1) compose(&across, &p->change, &across);
    }
    for (int lane = 1; lane < LANES; lane++) EACH(i, ORDER) {
        double left = 0;
        EACH(j, memory > length ? ORDER : 0) left += across.column[j][i] * at->z[j][lane - 1];
        at->z[i][lane] = rest.z[i][lane - 1] + (memory > length ? at->z[i][lane - 1] + left : 0);
    }
}

/* Windows [from, to), in lanes where they are long enough. All lanes of `at` agree on entry and on exit.
 * Returns 0 if a lane did not end where the next one began, to rounding. */
ROUTINE int sweep(const task *t, sweeper *kind, const predictor *p, int64_t from, int64_t to, lane_states *at, moments *m) {
    while (from < to && !stopped(t)) {
        const int64_t length = MIN(to - from, 8000 * 1000 + 192) / LANES;
        if (length < 8) {
            kind(p, &t->run, from, 0, to - from, at, m, NULL);
            return 1;
        }
        carry_in(p, &t->run, t->memory, from, length, at);
        const lane_states began = *at;
        kind(p, &t->run, from, length, length, at, m, NULL);
        EACH(i, ORDER) {
            double gap = 0;
            for (int lane = 1; lane < LANES; lane++) gap += fabs(began.z[i][lane] - at->z[i][lane - 1]);
            const int f = i / STATES;
            if (!(gap * gap <= 1e-20 * (total_of(m->same[f][f][i % STATES]) / (double)length + total_of(began.z[i] * began.z[i])))) return 0;
        }
        EACH(i, ORDER) at->z[i] = at->z[i][LANES - 1] - ZERO;
        EACH(k, STATES) at->ahead[k] = at->ahead[k][LANES - 1] - ZERO;
        from += length * LANES;
    }
    return 1;
}
