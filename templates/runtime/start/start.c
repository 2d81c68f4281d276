/* A black-box fit in frequency, and its mapping onto any family. */
#include <complex.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "start.h"
#include "../vector.h"

typedef double complex number;

INLINE double norm(number z) { return creal(z) * creal(z) + cimag(z) * cimag(z); }
INLINE number inverse(number z) { return conj(z) * (1 / (norm(z) + 1e-300)); }

/* The next `count` doubles of a workspace. With no workspace, it only counts. */
typedef struct {
    char *base;
    size_t used;
} arena;

INLINE void *take(arena *a, int64_t count) {
    void *part = a->base ? a->base + a->used : NULL;
    a->used += ((size_t)count * sizeof(double) + 63) / 64 * 64;
    return part;
}

/* Cholesky's factor, in the lower triangle of A, with `ridge` as a fraction of the diagonal.
 * A column that depends on the earlier ones is dropped. The diagonal receives reciprocals. */
ROUTINE void factor(int n, int columns, double *A, double ridge) {
    EACH(i, n) EACH(j, i + 1) {
        double rest = A[i * n + j] * (i == j && j < columns ? 1 + ridge : 1);
        EACH(k, MIN(j, columns)) rest -= A[i * n + k] * A[j * n + k];
        A[i * n + j] = j >= columns ? rest : i > j ? rest * A[j * n + j] : rest > 0 ? 1 / sqrt(rest) : 0;
    }
}

ROUTINE void forward(int n, int stride, const double *L, double *x) {
    EACH(i, n) {
        EACH(j, i) x[i] -= L[i * stride + j] * x[j];
        x[i] *= L[i * stride + i];
    }
}

ROUTINE void backward(int n, int stride, const double *L, double *x) {
    for (int i = n - 1; i >= 0; i--) {
        x[i] *= L[i * stride + i];
        EACH(j, i) x[j] -= L[i * stride + j] * x[i];
    }
}

#include "rational.h"
#include "match.h"
