/* ---- What the inputs do in one even step, as weights on past samples ----
 *
 * Whatever its hold and delay, a channel acts through three neighbouring samples. The filter's step is linear
 * in them, so its response to a unit sample is that sample's weight.
 */
#pragma once
#include "filter.h"

enum { MOST_TAPS = 3 * CHANNELS };

typedef struct {
    int count, input[ROOM(MOST_TAPS)];
    int64_t age[ROOM(MOST_TAPS)];            /* in samples, before the one that the step arrives at */
    dual state[ROOM(MOST_TAPS)][STATES], output[ROOM(MOST_TAPS)][OUTPUTS];
} taps;

/* `s` is the series of d's model, and `quiet` is [history][INPUTS] zeros, which are left as they were. */
ROUTINE int find_taps(const steady_filter *d, series *s, filter *f, double dt, const int *linear, double *quiet,
                      int64_t history, taps *out) {
    const sg_run run = {.samples = history, .dt = dt, .u = {quiet, 8 * INPUTS, 8, SG_FLOAT64}};
    const steady_filter *owner = d;
    const int64_t now = history - 1;
    attach(f, d, s, &owner, &run, linear);
    out->count = 0;
    EACH(c, CHANNELS) {
        if (d->model.delay[c][0] > (double)(history - 4) * dt) return SG_UNDEFINED;
        const int64_t youngest = DELAYED[c] ? now - 1 - sample_before(&run, now, d->model.delay[c][0], 1) : 0;
        for (int64_t age = youngest; age < youngest + 2 + DELAYED[c]; age++) {
            int known = 0;
            EACH(k, out->count) known |= out->input[k] == CHANNEL_INPUT[c] && out->age[k] == age;
            if (known) continue;
            const int k = out->count++;
            double *unit = &quiet[(now - age) * INPUTS + CHANNEL_INPUT[c]];
            out->input[k] = CHANNEL_INPUT[c], out->age[k] = age;
            *unit = 1;
            EACH(i, STATES) out->state[k][i] = ZERO;
            advance(f, &d->even, now - 1, out->state[k]);
            EACH(j, OUTPUTS) out->output[k][j] = feedthrough(f, j, now);
            *unit = 0;
        }
    }
    return SG_OK;
}
