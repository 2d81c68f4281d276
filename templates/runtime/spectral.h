/* ---- Interface of the frequency kernel. No function allocates, prints or keeps state. ----
 *
 * f is in cycles per unit of time. At 0, a formula gives its limit if that is finite. A complex number is its real
 * and then its imaginary part. `free` lists distinct entries of theta, to differentiate by.
 */

/* What a residual is: model - measured, log(model / measured), or the real part of that. */
enum { SG_LINEAR, SG_LOGARITHMIC, SG_MAGNITUDE };

/* Measured responses or spectra. A value is missing if it is not finite or its weight is not above 0, and also if it
 * is 0 where its logarithm is needed. */
typedef struct {
    int64_t frequencies;
    const double *f;
    const double *values;  /* complex responses [frequencies][OUTPUTS][INPUTS], or one-sided densities [frequencies][OUTPUTS] */
    const double *weights; /* of each response's residual; or of each frequency of a spectrum, its number of averages */
    const int *free;
    int free_count;
    int residual;
    int spectrum;          /* 1 for densities */
    double dt;             /* for densities, the interval of the samples whose noise is their floor */
    double count, constant, rounding; /* sg_prepare fills these in */
} sg_sweep;

/* The size of the scratch memory that the functions below need. It may hold anything on entry. */
size_t sg_spectral_bytes(void);

/* Call this once, when the other members are set. */
void sg_prepare(sg_sweep *sweep);

/* Minus the Gaussian log-likelihood at the best common factor of the variances, with its gradient and Gauss-Newton
 * matrix, at point->theta. `squares` is the weighted sum of squared residuals. Returns a status. */
int sg_fit_response(const sg_sweep *sweep, sg_point *point, void *workspace);

/* The same for densities, where SG_LINEAR gives Whittle's likelihood and Fisher's information. */
int sg_fit_spectrum(const sg_sweep *sweep, sg_point *point, void *workspace);

/* Complex [1 + free_count][OUTPUTS][INPUTS][frequencies]: the responses, then their derivatives. */
void sg_response(const double *theta, const double *f, int64_t frequencies, const int *free, int free_count,
                 double *out, void *workspace);

/* Complex [1 + free_count][OUTPUTS][OUTPUTS][frequencies]: the sum over the noises of factor * level * G G^H. The three
 * `factors` are for noises with an intensity and dynamics, with an intensity alone, and with a variance. So
 * {1, 0, 0} gives a two-sided density, and {0, 1 / dt, 1} the covariance of one sample's noise. */
void sg_density(const double *theta, const double *f, int64_t frequencies, const int *free, int free_count,
                const double *factors, double *out, void *workspace);

/* [1 + count][DERIVED]: the derived quantities, then their derivatives by each of the first `count` parameters. */
void sg_spectral_derived(const double *theta, int count, double *out, void *workspace);

/* Likewise F, B, Gamma, H, D, the intensities, R and the delays, if the model has a state-space form. */
void sg_spectral_continuous(const double *theta, double dt, int count, double *out, void *workspace);
