/* ---- Vector lanes ---- */
#pragma once

#if defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX__)
#define LANES 4
#else
#define LANES 2 /* NEON, SSE2 */
#endif

#define INLINE static inline __attribute__((always_inline, unused))
#define ROUTINE static __attribute__((noinline, unused))
#define TABLE static const int __attribute__((unused))
#define UNROLLED _Pragma("GCC unroll 128")
#define EACH(i, count) for (int i = 0; i < (count); i++)
#define ROOM(count) ((count) > 0 ? (count) : 1)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef int64_t mask __attribute__((vector_size(8 * LANES)));
static const vec ZERO = {0};

INLINE double total_of(vec v) {
    double sum = 0;
    UNROLLED EACH(lane, LANES) sum += v[lane];
    return sum;
}

/* A dual number has its value in lane 0 and, in the other lanes, its derivatives in one group of
 * directions. Sums of duals, and their multiples by a double, are plain vector arithmetic. */
typedef vec dual;
#define PER_GROUP (LANES - 1)

INLINE dual constant(double value) { return (dual){value}; }
INLINE vec slopes(dual a) { return (vec)((mask)a & ~(mask){-1}); }
#ifdef VALUES_ONLY /* for filtering and simulation alone: the compiler then drops every printed derivative */
INLINE dual pack(double value, vec d) { (void)d; return constant(value); }
#else
INLINE dual pack(double value, vec d) { d[0] = value; return d; }
#endif

/* The printed formulas name a dual's two parts: x is its value and d_x its derivatives. */
#define UNPACK(x, from) const vec d_##x = (from); const double x = d_##x[0]

/* The same with the value in every lane, which spares a long chain of steps from spreading each one again. */
typedef vec wide;
#define UNPACK_WIDE(x, from) const vec d_##x = (from); const wide x = d_##x[0] - ZERO
INLINE dual pack_wide(wide value, vec d) { return pack(value[0], d); }

INLINE dual mul(dual a, dual b) { return a * b[0] + slopes(b) * a[0]; }
INLINE dual reciprocal(dual a) { const double r = 1 / a[0]; return pack(r, a * -r * r); }
INLINE dual root(dual a) { const double r = sqrt(a[0]); return r > 0 ? pack(r, a * (0.5 / r)) : ZERO; }

/* A value that is itself direction number `direction`, as group `group` sees it. */
INLINE dual seeded(double value, int direction, int group) {
    dual a = constant(value);
    if (direction / PER_GROUP == group) a[1 + direction % PER_GROUP] = 1;
    return a;
}

/* Write values and derivatives in the layout of sg_continuous. Returns the next free place. */
ROUTINE int write_duals(const dual *a, int rows, int columns, int row, int column, int g, int count, int size,
                        double *out, int at) {
    EACH(i, rows) EACH(j, columns) {
        const dual entry = a[i * row + j * column];
        out[at] = entry[0];
        EACH(lane, MIN(PER_GROUP, count - g * PER_GROUP)) out[(1 + g * PER_GROUP + lane) * size + at] = entry[1 + lane];
        at++;
    }
    return at;
}

/* Decayed transients would otherwise linger as subnormal numbers, which are slow on x86. */
#ifdef __SSE2__
INLINE unsigned flush_subnormals(void) {
    const unsigned mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | 0x8040);
    return mode;
}
INLINE void restore_subnormals(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
#else
INLINE unsigned flush_subnormals(void) { return 0; }
INLINE void restore_subnormals(unsigned mode) { (void)mode; }
#endif

INLINE void *aligned(void *memory) { return (char *)memory + (-(uintptr_t)memory & 63); }
