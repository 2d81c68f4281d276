/* ---- Small dense algebra ---- */
#pragma once
#include "model.h"

typedef double plain[STATES][STATES];
#define FOREVER ((int64_t)1 << 46)

INLINE void values_of(const matrix a, plain out) { EACH(i, STATES) EACH(j, STATES) out[i][j] = a[i][j][0]; }

ROUTINE void plain_product(plain a, plain b, plain out) {
    enum { PART = STATES >= 4 && LANES >= 4 ? 4 : STATES >= 2 ? 2 : 1 };
    typedef double part __attribute__((vector_size(8 * PART)));
    plain c;
    EACH(i, STATES) UNROLLED EACH(p, (STATES + PART - 1) / PART) {
        const int j = MIN(p * PART, STATES - PART); /* the last two parts may overlap */
        part sum = {0}, row;
        SMALL EACH(k, STATES) memcpy(&row, &b[k][j], sizeof row), sum += a[i][k] * row;
        memcpy(&c[i][j], &sum, sizeof sum);
    }
    memcpy(out, c, sizeof c);
}

INLINE void plain_transpose(plain a, plain out) { EACH(i, STATES) EACH(j, STATES) out[i][j] = a[j][i]; }

INLINE void plain_times(plain a, const double *x, double *out) {
    EACH(i, STATES) {
        out[i] = 0;
        EACH(j, STATES) out[i] += a[i][j] * x[j];
    }
}

INLINE double plain_dot(const double *a, const double *b) {
    double sum = 0;
    EACH(i, STATES) sum += a[i] * b[i];
    return sum;
}

/* out = (I + C J)^-1, and the logarithm of its reciprocal determinant (NaN if that is negative).
 * Pivots are compared in the units that C gives the states. */
ROUTINE double resolvent(plain C, plain J, plain out, int with_logarithm) {
    double a[STATES][2 * STATES], unit[STATES], sign = 1, logarithm = 0;
    plain_product(C, J, out);
    EACH(i, STATES) {
        unit[i] = fabs(C[i][i]) + 1e-300;
        EACH(j, STATES) a[i][j] = out[i][j] + (i == j), a[i][STATES + j] = i == j;
    }
    EACH(k, STATES) {
        int best = k;
        for (int i = k + 1; i < STATES; i++)
            if (a[i][k] * a[i][k] * unit[best] > a[best][k] * a[best][k] * unit[i]) best = i;
        const double pivot = a[best][k], inverse = 1 / pivot;
        double row[2 * STATES];
        EACH(j, 2 * STATES) row[j] = a[best][j] * inverse, a[best][j] = a[k][j];
        unit[best] = unit[k];
        EACH(i, STATES) {
            const double factor = a[i][k];
            EACH(j, 2 * STATES) a[i][j] -= factor * row[j];
        }
        memcpy(a[k], row, sizeof row);
        if ((best != k) != (pivot < 0)) sign = -sign;
        if (with_logarithm) logarithm += log(fabs(pivot));
    }
    EACH(i, STATES) EACH(j, STATES) out[i][j] = a[i][STATES + j];
    return sign > 0 ? logarithm : (double)NAN;
}

/* The number of steps after which powers of A have fallen below rounding: FOREVER if they never do,
 * and -1 if they grow. The sum of |b_ij b_ji| measures a matrix whatever the units of the states. */
ROUTINE int64_t memory_of(const matrix A) {
    plain b;
    values_of(A, b);
    for (int64_t steps = 1; steps < FOREVER; steps *= 2) {
        double size = 0;
        EACH(i, STATES) EACH(j, STATES) size += fabs(b[i][j] * b[j][i]);
        if (!(size < 1e100)) return -1;
        if (size < 1e-20) return (int64_t)((double)steps * MAX(0.5, -38 / log10(size + 1e-300))) + 2 * STATES;
        plain_product(b, b, b);
    }
    return FOREVER;
}

/* out = a b', of which only the lower triangle is worked out if it is `symmetric`. */
ROUTINE void times_transposed(const matrix a, const matrix b, matrix out, int symmetric) {
    EACH(i, STATES) {
        dual row[STATES], value[STATES];
        UNROLLED EACH(k, STATES) row[k] = slopes(a[i][k]), value[k] = a[i][k][0] - ZERO;
        EACH(j, symmetric ? i + 1 : STATES) {
            dual left = ZERO, right = ZERO;
            UNROLLED EACH(k, STATES) left += row[k] * b[j][k][0], right += b[j][k] * value[k];
            out[i][j] = left + right;
            if (symmetric) out[j][i] = out[i][j];
        }
    }
}

/* X = base + A X A', for a symmetric X. */
ROUTINE void add_congruent(const matrix base, const matrix A, matrix X) {
    matrix half, whole;
    times_transposed(A, X, half, 0);
    times_transposed(half, A, whole, 1);
    EACH(i, STATES) EACH(j, STATES) X[i][j] = base[i][j] + whole[i][j];
}

/* X = the sum of A^t X A'^t over t < steps, by doubling. Terms past `memory` are negligible. */
ROUTINE void gramian(const matrix A, matrix X, int64_t steps, int64_t memory) {
    matrix power, mirror, total = {{{0}}};
    const int whole = steps >= memory;
    memcpy(power, A, sizeof power);
    for (int64_t left = whole ? 2 * memory - 1 : steps; left > 1; left /= 2) {
        if (!whole && left % 2) add_congruent(X, power, total);
        add_congruent(X, power, X);
        EACH(i, STATES) EACH(j, STATES) mirror[i][j] = power[j][i];
        matrix square;
        times_transposed(power, mirror, square, 0);
        memcpy(power, square, sizeof power);
    }
    if (whole) return;
    add_congruent(X, power, total);
    memcpy(X, total, sizeof total);
}

/* The same over all t, at a third of the cost, for an A that has no derivatives. It overwrites A. */
ROUTINE void fixed_gramian(plain A, matrix X, int64_t memory) {
    for (int64_t left = 2 * memory - 1; left > 1; left /= 2) {
        matrix half;
        EACH(i, STATES) EACH(j, STATES) {
            dual sum = ZERO;
            UNROLLED EACH(k, STATES) sum += A[j][k] * X[i][k];
            half[j][i] = sum;
        }
        EACH(i, STATES) EACH(j, i + 1) {
            dual sum = ZERO;
            UNROLLED EACH(k, STATES) sum += A[j][k] * half[i][k];
            X[j][i] = X[i][j] += sum;
        }
        plain_product(A, A, A);
    }
}

/* The coefficients, from x^0 up, of det(x I - A) for the `size` states listed: Berkowitz's method,
 * which never divides. */
ROUTINE void characteristic(const matrix A, const int *state, int size, dual *alpha) {
    alpha[0] = constant(1);
    EACH(k, size) {
        dual column[STATES], next[STATES], moment[STATES + 1];
        moment[0] = A[state[k]][state[k]];
        EACH(i, k) column[i] = A[state[i]][state[k]];
        EACH(power, k) {
            moment[power + 1] = ZERO;
            EACH(i, k) {
                moment[power + 1] += mul(A[state[k]][state[i]], column[i]);
                next[i] = ZERO;
                EACH(j, k) next[i] += mul(A[state[i]][state[j]], column[j]);
            }
            memcpy(column, next, sizeof next);
        }
        dual grown[STATES + 1];
        EACH(i, k + 2) {
            grown[i] = i ? alpha[i - 1] : ZERO;
            for (int j = i; j <= k; j++) grown[i] -= mul(moment[j - i], alpha[j]);
        }
        EACH(i, k + 2) alpha[i] = grown[i];
    }
}

/* p = p * factor, for polynomials with `length` and `size` + 1 coefficients. */
ROUTINE void convolve(dual *p, int length, const dual *factor, int size) {
    for (int i = length + size - 1; i >= 0; i--) {
        dual sum = ZERO;
        for (int j = MAX(0, i - length + 1); j <= MIN(i, size); j++) sum += mul(factor[j], p[i - j]);
        p[i] = sum;
    }
}
