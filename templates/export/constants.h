/* The numbers of an exported filter. Every pointer is an output, with matrices row by row. */
typedef struct {
    double *phi_minus_I;
    double *H, *R;            /* the output matrix and the variance of each output's sample noise */
    double *noise, *start;    /* lower triangular factors of Q_d and of the initial covariance */
    double *K, *S;            /* by output, taken in turn: the steady gain and innovation variance */
    double *input, *age;      /* by tap, of which there is room for three a channel */
    double *state, *output;   /* each tap's weights */
} sg_constants;

size_t sg_constants_bytes(void);

/* `quiet` is [history][inputs] zeros. Returns a status. */
int sg_find_constants(const double *theta, double dt, const int *linear, int initial, double *quiet,
                      int64_t history, const sg_constants *out, void *workspace);
