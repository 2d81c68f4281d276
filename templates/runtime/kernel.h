/* ---- Interface. No function allocates, prints or keeps state: the caller owns every buffer. ---- */
#include "point.h"

enum { SG_FLOAT64, SG_FLOAT32, SG_INT16, SG_INT32 };

/* How a run starts. */
enum {
    SG_STATIONARY, /* drawn from the stationary distribution */
    SG_CONSTANT,   /* from an unknown constant state, which is maximised over */
    SG_PREDICTOR   /* the same, but the constant is the steady-state predictor's state */
};

/* A table with one row for each sample. Strides are in bytes. */
typedef struct {
    const void *data;
    int64_t row, column;
    int type;
} sg_series;

typedef struct {
    int64_t samples;
    double dt;                /* the interval; a typical one if `times` is set; the grid's if `ticks` is */
    const double *times;      /* NULL if evenly sampled */
    const int64_t *ticks;     /* optional, with `times`: each sample's place on a grid of step dt */
    sg_series y, u, yerr;     /* NaN in y is a missing sample; yerr.data may be NULL */
    const int64_t *stretches; /* pairs [from, to) without NaN, in order; there the steady filter runs */
    int64_t stretch_count;
    double *residuals;        /* optional output, [samples][OUTPUTS]: innovations over their deviation */
    double *rows;             /* optional output, [row][1 + free parameters + OUTPUTS + STATES]: each
                                 weighted residual and its derivatives, initial state last */
    int64_t earlier;          /* rows of u that precede sample 0, for delays to reach back to. u.data points to
                                 the first of them; `times` and `ticks` point to sample 0, and reach as far back */
} sg_run;

typedef struct {
    const sg_run *runs;
    int run_count;
    int64_t limit;            /* use at most this many samples of each run; 0 for all */
    const int *free;          /* which entries of theta to differentiate by, in increasing order */
    int free_count;
    const int *linear;        /* for each input: 1 if interpolated between samples, 0 if held */
    int initial;
    const int *horizons;      /* NULL for maximum likelihood; for IPI, each output's window length */
    const double *weights;    /* for IPI with several outputs, the weight of each */
    int blocks;               /* for IPI: 1 for the adjacent blocks of (43), 0 for a window at every sample */
    const double *scale;      /* optional: exponents by which the free entries scale all the noise. */
    const double *lower;      /* Then theta moves to the best noise scale within these bounds, */
    const double *upper;      /* which are also by free entry. */
    int threads;              /* the most to use */
    int serial;               /* 1 runs the plain time-varying filter alone, as a check */
    int stop;                 /* another thread may set this to end the call */
    const int *offsets_of;    /* optional: for each run, which set of offsets in theta it has; else its own */
    const double *rounding;   /* optional: for each output, a variance that adds to every squared residual,
                                 so that data without noise still have an optimum */
} sg_problem;

/* The size of the scratch memory that the functions below need. It may hold anything on entry. */
size_t sg_workspace_bytes(int threads);

/* The criterion, its gradient and its Gauss-Newton matrix at point->theta. Returns a status. */
int sg_evaluate(const sg_problem *problem, sg_point *point, void *workspace);

/* The next four write [1 + count][size] numbers: values, then derivatives by each of the first `count`
 * parameters, where count is PARAMETERS or 0. Matrices follow each other, row by row. */

/* F, B, Gamma, H, D, the intensities, R and the delays. */
void sg_continuous(const double *theta, double dt, int count, double *out, void *workspace);

/* The derived quantities. */
void sg_derived(const double *theta, int count, double *out);

/* Phi_d - I and Q_d. */
int sg_transition(const double *theta, double dt, int count, double *out, void *workspace);

/* Phi_d, Q_d, L_d, M, Phi_star, L_star, P_star, K_star and the innovations' covariance. */
int sg_discretize(const double *theta, double dt, int count, double *out, void *workspace);

/* Outputs as estimated from the samples up to `horizon` before each: 0 filters, and -1 smooths.
 * theta ends in this run's offsets, and `start` is its initial state. mean and deviation are
 * [samples][OUTPUTS], states is [samples][STATES], and smoothing needs [samples][OUTPUTS][STATES + 2] of
 * `trail`. The deviation includes sample noise only in a prediction. */
int sg_estimate(const sg_problem *problem, const double *theta, const double *start, int64_t horizon,
                double *mean, double *deviation, double *states, double *trail, void *workspace);

/* Samples [from, to) of a simulated run, into y[to - from][OUTPUTS]. `state` carries over between calls.
 * `normal` has [to - from][STATES + OUTPUTS] standard normal draws, or is NULL for no noise. */
int sg_simulate(const sg_problem *problem, const double *theta, double *state, int64_t from, int64_t to,
                const double *normal, double *y, void *workspace);
