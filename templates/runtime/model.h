/* ---- The types that a model's own file fills in. That file defines the sizes first. ----
 *
 *   dx/dt = F x + B u(t - delay) + Gamma w,   y = H x + D u(t - delay) + offset + v,   var v = R
 *
 * A channel is one input with one delay.
 */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "kernel.h"
#include "vector.h"

/* Every model's functions have the same arguments and tables, whether or not it needs them. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

typedef dual matrix[STATES][STATES];

typedef struct {
    matrix F, drive; /* the Gram integrals are those of phi * drive * phi' */
    dual B[ROOM(CHANNELS)][STATES], Gamma[ROOM(NOISES)][STATES]; /* by column */
    dual H[OUTPUTS][STATES], D[OUTPUTS][ROOM(CHANNELS)];
    dual intensity[ROOM(NOISES)], R[OUTPUTS], delay[ROOM(CHANNELS)];
    dual coefficient[ROOM(COEFFICIENTS)]; /* what later formulas use, and the interval does not change */
} continuous;

/* The fundamental functions of one interval. The columns are SEEDS responses (less their value at 0),
 * then each channel's response to a step, then to a ramp. */
typedef struct {
    dual column[SEEDS + 2 * CHANNELS][STATES];
    matrix gram;
} fundamentals;

/* The standard observable form (25), and what it is made from. */
typedef struct {
    matrix Phi, L;
    dual alpha[STATES + 1]; /* the characteristic polynomial of Phi - I */
    dual M[ROOM(STAR)][STATES], Phi_star[ROOM(STAR)][ROOM(STAR)], L_star[ROOM(STAR)][STATES];
} standard;
