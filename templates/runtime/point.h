/* ---- A criterion at one point ---- */
#pragma once

enum { SG_OK, SG_UNDEFINED, SG_NOT_STATIONARY, SG_NO_VARIANCE, SG_NO_STEADY_STATE, SG_STOPPED };

typedef struct {
    double *theta;            /* PARAMETERS values, then an offset for each output of each run */
    double *gradient;         /* room for [2][free_count]; the first receives the gradient */
    double *matrix;           /* room for [3][free_count][free_count]; the first receives the Gauss-Newton
                                 matrix, and for IPI the second the covariance of the gradient */
    double *states;           /* [run_count][STATES]: the initial states that were found */
    double value;             /* minus the log-likelihood; for IPI, count/2 * log(mean |eps|^2) */
    double loglike;           /* NaN if IPI could not give it in passing */
    double squares;           /* the sum of squared standardised innovations, the start's prior included */
    double start_misfit;      /* for IPI, the chi-square of the start under the stationary distribution */
    double count;             /* the number of measured values */
    double work;              /* a rough count of the nanoseconds that the samples took */
    int has_spread;           /* 1 if the covariance of the gradient was filled in */
    int64_t failed;           /* the sample at which SG_NO_VARIANCE arose */
    int64_t loudest[2];       /* the run and, to within 8 samples, the place of the largest innovations */
} sg_point;
