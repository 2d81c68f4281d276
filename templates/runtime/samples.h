/* ---- Reading a run ---- */
#pragma once
#include "vector.h"

INLINE double sample(const sg_series *s, int64_t i, int column) {
    const void *at = (const char *)s->data + i * s->row + column * s->column;
    if (s->type == SG_FLOAT64) return *(const double *)at;
    if (s->type == SG_FLOAT32) return *(const float *)at;
    return s->type == SG_INT16 ? *(const int16_t *)at : *(const int32_t *)at;
}

/* Before its earliest row, an input keeps its first value. */
INLINE double input_sample(const sg_run *run, int64_t i, int input) {
    return sample(&run->u, MAX(i + run->earlier, 0), input);
}
