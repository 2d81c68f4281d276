/* theta holds the parameters and then each output's offset. */
typedef struct {
    double dt;
    double forgetting;   /* the weight that a sample keeps from one step to the next, in (0, 1] */
    int every;           /* samples between moves of theta */
    int gradient;        /* 0 for Gauss-Newton steps (50); 1 for gradient steps (52), scaled entry by entry */
    int count;           /* of the free entries */
    const int *free;     /* their places in theta, in increasing order */
    const int *linear;   /* for each input: 1 if interpolated between samples, 0 if held */
    const double *theta; /* the start */
    const double *lower; /* by free entry */
    const double *upper;
    const double *knee;  /* by free entry: steps are measured against |value| + knee; negative to let the data say */
} sg_tracker_settings;

/* The size of a tracker's memory. It depends on the processor's vector width and needs no alignment. */
size_t sg_tracker_bytes(void);

/* Start a tracker in `memory`; it keeps no pointer to the settings. Returns 0, or else -1 if `bytes` is too small
 * or a setting is out of range, or a positive number if the model has no Kalman filter at the start. */
int sg_tracker_init(void *memory, size_t bytes, const sg_tracker_settings *settings);

/* Take y[samples][outputs] and u[samples][inputs]. An output that is not finite is missing, and such an input
 * keeps its last value. `predicted`, unless NULL, receives each output as predicted from the samples before. */
void sg_tracker_update(void *memory, size_t samples, const double *y, const double *u, double *predicted);

/* Write theta and then the derived quantities. */
void sg_tracker_values(void *memory, double *values);
