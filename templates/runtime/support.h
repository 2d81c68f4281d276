/* ---- What fitting needs in C for any model ---- */

/* Of one column: the count of its finite values, their sum and their sum of squares about `origin`. */
typedef struct {
    double count, origin, sum, squares;
    int64_t infinite; /* the first row with an infinity, or -1 */
} sg_summary;

/* Add rows [from, to) to the summaries, and mark in `gaps` each block of 256 rows that holds a NaN. */
void sg_scan(const sg_series *table, int columns, int64_t from, int64_t to, sg_summary *summaries, char *gaps);

/* What holds a free entry back. One that is inert has no effect on the criterion. */
enum { SG_LOWER = -1, SG_LOOSE, SG_UPPER, SG_INERT };

/* How each free entry of theta moves. */
typedef struct {
    int count, size;     /* of the free entries, and of theta */
    const int *free;
    const double *lower, *upper;
    const double *power; /* steps are straight in theta^power; 0 stands for the logarithm */
    double *scratch;     /* room for [count + 7][count] */
    double length;       /* output of sg_step: the step's length, in ratios of what has a sign and in
                            standard deviations by which it moves a sample's prediction */
    int *active;         /* output of sg_gain: what holds each entry back */
} sg_region;

/* The gain that a full step promises, within the bounds. */
double sg_gain(const sg_region *region, const sg_point *point);

/* Write to `theta` the end of a step from `point`, damped until it is no longer than `radius`.
 * Returns the gain that it promises. */
double sg_step(sg_region *region, const sg_point *point, double radius, double *theta);

/* A criterion in C, such as sg_evaluate. It returns a status. */
typedef int (*sg_criterion)(const void *problem, sg_point *point, void *workspace);

/* The state of a trust-region descent. */
typedef struct {
    sg_point *point, *next, *spare;  /* the best point so far, and room for the next two; the first is only read */
    sg_point *model;                 /* the quadratic model that steps are taken on: `point`, or the caller's */
    double tol, radius;
    double gain, slack;              /* what a full step on the model promises; how far it lies below `point` */
    int watched;                     /* 1 to pause after each rejected step */
    int iteration, rejected, steps;  /* steps counts those accepted in this call, whose values are in `history` */
    sg_point *trial;                 /* the last step's end: `next`, or the caller's evaluation at its theta */
    double promised, work, history[32];
} sg_descent;

enum { SG_CONVERGED, SG_PAUSED, SG_STALLED, SG_EVALUATE };

/* Take steps up to the iteration `until`, which is at most 32 ahead. Without a `criterion` it returns SG_EVALUATE
 * for each trial, and the caller calls again with that trial `evaluated`. */
int sg_descend(sg_region *region, sg_descent *descent, int until, int evaluated, sg_criterion criterion,
               const void *problem, void *workspace);

/* The inverse of the matrix over the entries that are loose, with zeros elsewhere. Returns the largest variance
 * inflation, which is infinite if it is singular. */
double sg_inverse(const sg_region *region, const sg_point *point, double *inverse);

/* The largest |z| score among tests of whiteness at short lags and on dyadic scales. It overwrites x. */
double sg_colour(double *x, int64_t count);
