/* ---- Elementary functions in vector lanes, real and complex, to a few units in the last place ----
 *
 * Branches are the principal ones. NaN passes through.
 */
#pragma once
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "vector.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

typedef struct { vec re, im; } cvec;
typedef uint64_t lane_bits __attribute__((vector_size(8 * LANES)));

#define PI 3.141592653589793
#define LN2 0.6931471805599453
#define ROUNDER 0x1.8p52 /* adding it leaves the nearest whole number in the last bits */
#define CHOOSE(condition, a, b) lane_choose((mask)(condition), (a) - ZERO, (b) - ZERO)

INLINE vec lane_fill(double x) { return x - ZERO; }
INLINE vec lane_choose(mask first, vec a, vec b) { return (vec)((first & (mask)a) | (~first & (mask)b)); }
INLINE vec lane_abs(vec x) { return (vec)((mask)x & INT64_MAX); }
INLINE vec lane_flip(vec x, vec by) { return (vec)((mask)x ^ ((mask)by & INT64_MIN)); } /* x times the sign of `by` */
INLINE vec lane_sqrt(vec x) { UNROLLED EACH(lane, LANES) x[lane] = __builtin_sqrt(x[lane]); return x; }

/* A polynomial with an even number of coefficients, from the constant up, in two chains that run side by side. */
INLINE vec lane_series(vec x, const double *c, int count) {
    const vec square = x * x;
    vec even = lane_fill(c[count - 2]), odd = lane_fill(c[count - 1]);
    UNROLLED for (int k = count - 4; k >= 0; k -= 2) even = even * square + c[k], odd = odd * square + c[k + 1];
    return even + odd * x;
}

/* atanh(t) for square = t^2, and atan(t) for square = -t^2, where |t| < 0.2. */
INLINE vec lane_arc(vec t, vec square) {
    static const double c[] = {1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13, 1. / 15, 1. / 17, 1. / 19, 1. / 21};
    return t + t * square * lane_series(square, c, 10);
}

/* exp(x) = power * (1 + result), where `power` is one of 2. */
INLINE vec lane_exp_parts(vec x, vec *power) {
    static const double c[] = {1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
                               1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    x = CHOOSE(x < -709, -709, CHOOSE(x > 710, 710, x)); /* there the power is 0, and infinite */
    const vec shifted = x * (1 / LN2) + ROUNDER, k = shifted - ROUNDER;
    const vec r = x - k * 0x1.62e42feep-1 - k * 0x1.a39ef35793c76p-33;
    *power = (vec)(((lane_bits)shifted + 1023) << 52);
    return r + r * r * lane_series(r, c, 12);
}

ROUTINE vec lane_exp(vec x) {
    vec power;
    const vec rest = lane_exp_parts(x, &power);
    return power * (1 + rest);
}

ROUTINE vec lane_log(vec x) {
    const lane_bits exponent = ((lane_bits)x + (0x3ff0000000000000 - 0x3fe6a09e667f3bcd)) >> 52; /* of x * sqrt 2 */
    const vec m = (vec)((lane_bits)x - ((exponent - 1023) << 52)), t = (m - 1) / (m + 1);
    const vec k = (vec)(exponent | (lane_bits)lane_fill(0x1p52)) - (0x1p52 + 1023);
    const vec result = k * LN2 + 2 * lane_arc(t, t * t);
    return CHOOSE((x >= 0x1p-1022) & (x < HUGE_VAL), result, CHOOSE(x >= 0, CHOOSE(x > 1, x, -HUGE_VAL), (double)NAN));
}

INLINE cvec complex_of(vec re, vec im) { return (cvec){re, im}; }
INLINE cvec complex_times(cvec a, cvec b) { return (cvec){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }

/* exp(j x). Beyond 1e15 no digit of the angle is known, and it counts as 0. */
ROUTINE cvec complex_turn(vec x) {
    static const double c[] = {-1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800, 1. / 479001600,
                               -1. / 87178291200, 1. / 20922789888000};
    static const double s[] = {-1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800, 1. / 6227020800,
                               -1. / 1307674368000, 1. / 355687428096000};
    x = CHOOSE(lane_abs(x) > 1e15, 0 * x, x);
    const vec shifted = x * (2 / PI) + ROUNDER, k = shifted - ROUNDER;
    const vec r = x - k * 0x1.921fb544p0 - k * 0x1.0b4611a6p-34 - k * 0x1.3198a2e037073p-69, square = r * r;
    const vec cosine = 1 + square * lane_series(square, c, 8), sine = r + r * square * lane_series(square, s, 8);
    const lane_bits quarter = (lane_bits)shifted;
    const mask odd = -(mask)(quarter & 1);
    return (cvec){lane_flip(lane_choose(odd, sine, cosine), (vec)((quarter + 1) << 62)),
                  lane_flip(lane_choose(odd, cosine, sine), (vec)(quarter << 62))};
}

/* A power of 2 that brings a complex number near 1, so that its square neither overflows nor underflows. */
INLINE vec complex_unit(vec re, vec im) {
    const lane_bits exponent = (lane_bits)(lane_abs(re) * 0.25 + lane_abs(im) * 0.25) & 0x7ff0000000000000;
    return (vec)(0x7fe0000000000000 - exponent);
}

INLINE cvec complex_inverse(vec re, vec im) {
    const vec unit = complex_unit(re, im), a = re * unit, b = im * unit, factor = unit / (a * a + b * b);
    return (cvec){a * factor, -b * factor};
}

ROUTINE cvec complex_sqrt(vec re, vec im) {
    const vec unit = complex_unit(re, im), a = re * unit, b = im * unit;
    const vec large = lane_sqrt(0.5 * (lane_sqrt(a * a + b * b) + lane_abs(a)) / unit);
    const vec small = CHOOSE(large == 0, 0, lane_abs(im) / (2 * large));
    return (cvec){CHOOSE(re < 0, small, large), lane_flip(CHOOSE(re < 0, large, small), im)};
}

ROUTINE cvec complex_log(vec re, vec im) {
    const mask steep = (mask)(lane_abs(im) > lane_abs(re));
    vec large = lane_abs(lane_choose(steep, im, re)), small = lane_abs(lane_choose(steep, re, im));
    const vec unit = CHOOSE(large > 1e150, 0x1p-600, CHOOSE(large < 1e-150, 0x1p600, 1));
    const vec shift = CHOOSE(unit == 1, 0, lane_flip(lane_fill(600 * LN2), large - 1));
    large *= unit, small *= unit;
    const vec norm = large * large + small * small, lost = (large - 1) * (large + 1) + small * small - (norm - 1);
    const vec size = 0.5 * (lane_log(norm) + CHOOSE(lane_abs(norm - 1) < 0.25, lost, 0)) + shift;

    /* The angle from the nearest of 0, pi/8 and pi/4. */
    const mask low = (mask)(small <= 0.1989 * large), high = (mask)(small > 0.6682 * large);
    const vec slope = CHOOSE(low, 0, CHOOSE(high, 1, 0.41421356237309503));
    const vec t = (small - slope * large) / (large + slope * small + 1e-300);
    vec angle = CHOOSE(low, 0, CHOOSE(high, PI / 4, PI / 8)) + lane_arc(t, -t * t);
    angle = lane_choose(steep, PI / 2 - angle, angle);
    return (cvec){size, lane_flip(CHOOSE(re < 0, PI - angle, angle), im)};
}

/* Of x + j y: decay = exp(-|x|), cosh x and sinh x times that decay, and exp(j y). None can overflow. */
typedef struct { vec decay, even, odd; cvec turn; } complex_hyperbola;

INLINE complex_hyperbola complex_hyperbolic(vec x, vec y) {
    vec power;
    const vec rest = lane_exp_parts(-lane_abs(x), &power), decay = power * (1 + rest), less = power * rest + (power - 1);
    return (complex_hyperbola){decay, 0.5 + 0.5 * decay * decay, lane_flip(-0.5 * less * (2 + less), x), complex_turn(y)};
}

ROUTINE cvec complex_cosh(vec re, vec im) {
    const complex_hyperbola h = complex_hyperbolic(re, im);
    return (cvec){h.even * h.turn.re / h.decay, h.odd * h.turn.im / h.decay};
}

ROUTINE cvec complex_sinh(vec re, vec im) {
    const complex_hyperbola h = complex_hyperbolic(re, im);
    return (cvec){h.odd * h.turn.re / h.decay, h.even * h.turn.im / h.decay};
}

ROUTINE cvec complex_tanh(vec re, vec im) {
    const complex_hyperbola h = complex_hyperbolic(re, im);
    const vec cosine = h.decay * h.turn.re, factor = 1 / (h.odd * h.odd + cosine * cosine);
    return (cvec){h.odd * h.even * factor, h.decay * h.turn.im * cosine * factor};
}

ROUTINE cvec complex_sech(vec re, vec im) {
    const complex_hyperbola h = complex_hyperbolic(re, im);
    const vec cosine = h.decay * h.turn.re, factor = h.decay / (h.odd * h.odd + cosine * cosine);
    return (cvec){h.even * h.turn.re * factor, -h.odd * h.turn.im * factor};
}

/* The rare ones go to the C library, a lane at a time. */
#define BY_LANE(name)                                                 \
    ROUTINE cvec complex_##name(vec re, vec im) {                     \
        EACH(lane, LANES) {                                           \
            _Complex double z;                                        \
            __real__ z = re[lane], __imag__ z = im[lane];             \
            z = __builtin_c##name(z);                                 \
            re[lane] = __real__ z, im[lane] = __imag__ z;             \
        }                                                             \
        return (cvec){re, im};                                        \
    }
BY_LANE(asin)
BY_LANE(acos)
BY_LANE(atan)
