/* Evaluates a generated kernel's criterion in three ways: by the plain serial filter, in lanes, and on threads.
 * A long record skips the first, which is slow under emulation.
 *
 * Standard input holds doubles: dt, the initial mode, IPI's horizon or 0, the number of samples, each input's
 * hold, theta, and then the columns of y and u. Each line of output has the value and the gradient.
 */
#include <stdio.h>
#include <stdlib.h>

#include "kernel.h"

enum { FREE = SG_PARAMETERS + SG_OUTPUTS, LONGEST_SERIAL = 20000 };

static double *take(size_t count) {
    double *numbers = malloc((count + 1) * sizeof *numbers);
    if (!numbers || fread(numbers, sizeof *numbers, count, stdin) != count) exit(2);
    return numbers;
}

int main(void) {
    const double *head = take(4), *holds = take(SG_INPUTS);
    const int64_t samples = (int64_t)head[3], whole[2] = {0, samples};
    double *theta = take(FREE), gradient[2 * FREE], matrix[3 * FREE * FREE], states[SG_STATES];
    int entries[FREE], linear[SG_INPUTS + 1], horizons[SG_OUTPUTS];
    for (int k = 0; k < FREE; k++) entries[k] = k;
    for (int k = 0; k < SG_INPUTS; k++) linear[k] = (int)holds[k];
    for (int k = 0; k < SG_OUTPUTS; k++) horizons[k] = (int)head[2];
    sg_run run = {.samples = samples, .dt = head[0], .stretches = whole, .stretch_count = 1};
    run.y = (sg_series){take((size_t)samples * SG_OUTPUTS), 8, 8 * samples, SG_FLOAT64};
    run.u = (sg_series){take((size_t)samples * SG_INPUTS), 8, 8 * samples, SG_FLOAT64};
    void *workspace = malloc(sg_workspace_bytes(3));
    for (int way = samples > LONGEST_SERIAL; way < 3; way++) {
        const sg_problem problem = {
            .runs = &run, .run_count = 1, .free = entries, .free_count = FREE, .linear = linear,
            .initial = (int)head[1], .horizons = head[2] ? horizons : NULL, .serial = way == 0, .threads = way == 2 ? 3 : 1,
        };
        sg_point point = {.theta = theta, .gradient = gradient, .matrix = matrix, .states = states};
        if (!workspace || sg_evaluate(&problem, &point, workspace)) return 1;
        printf("%.17g", point.value);
        for (int k = 0; k < FREE; k++) printf(" %.17g", gradient[k]);
        printf("\n");
    }
    return 0;
}
