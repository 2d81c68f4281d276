/* ---- The model's numbers, for callers ---- */
#pragma once
#include "riccati.h"

void sg_continuous(const double *theta, double dt, int count, double *out, void *memory) {
    enum { SIZE = (STATES + OUTPUTS) * (STATES + CHANNELS) + (STATES + 1) * NOISES + OUTPUTS + CHANNELS };
    continuous *m = aligned(memory);
    for (int g = 0; !g || g * PER_GROUP < count; g++) {
        dual seeds[ROOM(PARAMETERS)];
        EACH(i, PARAMETERS) seeds[i] = seeded(theta[i], i, g);
        continuous_model(seeds, dt, m);
        int at = write_duals(m->F[0], STATES, STATES, STATES, 1, g, count, SIZE, out, 0);
        at = write_duals(m->B[0], STATES, CHANNELS, 1, STATES, g, count, SIZE, out, at);
        at = write_duals(m->Gamma[0], STATES, NOISES, 1, STATES, g, count, SIZE, out, at);
        at = write_duals(m->H[0], OUTPUTS, STATES, STATES, 1, g, count, SIZE, out, at);
        at = write_duals(m->D[0], OUTPUTS, CHANNELS, CHANNELS, 1, g, count, SIZE, out, at);
        at = write_duals(m->intensity, 1, NOISES, 0, 1, g, count, SIZE, out, at);
        at = write_duals(m->R, 1, OUTPUTS, 0, 1, g, count, SIZE, out, at);
        write_duals(m->delay, 1, CHANNELS, 0, 1, g, count, SIZE, out, at);
    }
}

void sg_derived(const double *theta, int count, double *out) {
    for (int g = 0; !g || g * PER_GROUP < count; g++) {
        dual seeds[ROOM(PARAMETERS)], derived[ROOM(DERIVED)] = {ZERO};
        EACH(i, PARAMETERS) seeds[i] = seeded(theta[i], i, g);
        derived_quantities(seeds, derived);
        write_duals(derived, 1, DERIVED, 0, 1, g, count, DERIVED, out, 0);
    }
}

int sg_transition(const double *theta, double dt, int count, double *out, void *memory) {
    enum { SIZE = 2 * STATES * STATES };
    struct { series series; steady_filter filter; } *space = aligned(memory);
    const transition *even = &space->filter.even;
    for (int g = 0; !g || g * PER_GROUP < count; g++) {
        if (discrete_model(theta, NULL, count, g, dt, &space->series, &space->filter)) return SG_UNDEFINED;
        const int at = write_duals(even->phi_minus_I[0], STATES, STATES, STATES, 1, g, count, SIZE, out, 0);
        write_duals(even->Q[0], STATES, STATES, STATES, 1, g, count, SIZE, out, at);
    }
    return SG_OK;
}
