/* ---- The automatic start. Complex numbers are pairs of doubles; the caller owns every buffer. ---- */

/* Equations Y = sum over inputs of G U, one for each row, at the bilinear frequencies j v. */
typedef struct {
    int rows, inputs, outputs;
    const double *v;      /* [rows] */
    const double *U, *Y;  /* complex [inputs][rows] and [outputs][rows] */
    const double *weight; /* [outputs][rows] */
} sg_equations;

size_t sg_rational_bytes(const sg_equations *equations, int order);

/* Fit every G with a ratio of polynomials of this order, all over one denominator, by vector fitting.
 * `poles` (complex, conjugates adjacent) holds the first guess and receives the result. `response` is complex
 * [outputs][inputs][rows], and `squares` has each output's weighted residual. Returns the sum of their logarithms. */
double sg_rational(const sg_equations *equations, int order, int rounds, int stable, double *poles, double *response,
                   double *squares, void *workspace);

typedef struct {
    void (*continuous)(const double *, double, int, double *, void *);
    void (*derived)(const double *, int, double *);
    int parameters, derived_count, states, outputs, inputs, channels, noises;
    const int *input_of;         /* by channel */
    const int *sampled;          /* by state: 1 if it holds one sample's noise */
    int blocks;                  /* the diagonal blocks of F, and their states one block after another */
    const int *block_sizes, *block_states;
    int count;                   /* the free parameters */
    const int *free, *linear;    /* linear: 1 if it may reach or cross zero */
    const double *lower, *upper;
} sg_family;

/* What a family should resemble. */
typedef struct {
    int points;
    double dt;
    const double *omega;           /* [points] */
    const double *response;        /* complex [outputs][inputs][points], without the delays */
    const double *response_weight; /* [outputs][inputs][points] */
    const double *delays;          /* by input */
    const double *spectrum;        /* [outputs][points], as a variance of one sample */
    const double *spectrum_weight; /* [points] */
    const double *coherency;       /* complex [outputs][outputs][points], or NULL */
    const double *coefficients;    /* of each block's characteristic polynomial, after the leading 1; or NULL */
    const double *hints;           /* the parameters, then the derived quantities; NaN where none; or NULL */
} sg_target;

size_t sg_match_bytes(const sg_family *family);

/* Move theta until the family resembles the target. With `release`, the poles need not stay where the target has
 * them. Returns the misfit that is left, which is infinite if the model is undefined at theta. */
double sg_match(const sg_family *family, const sg_target *target, int release, double *theta, void *workspace,
                void *kernel_workspace);
