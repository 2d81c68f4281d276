/* ---- Cutting a run into pieces for the two filters and for threads ----
 *
 * A filter forgets. So a piece that warms up on the samples before it reaches, to rounding, the state that
 * one serial pass would have there, and the pieces' sums simply add.
 */
#pragma once
#include <pthread.h>

#include "sums.h"
#if TIME_LANES
#include "lane_sums.h"
#endif

enum { MAX_THREADS = 64, INEXACT = -1 };

typedef struct {
    task task;
    int in_lanes;
    double work;
#if TIME_LANES
    polynomials forms[GROUPS];
#endif
    worker workers[];
} workspace;

typedef struct {
    workspace *space;
    worker *worker;
    int64_t warm, from, to; /* with no steady stretch, the varying filter warms up from `warm` */
} thread_job;

ROUTINE void steady_piece(workspace *space, worker *w, int64_t from, int64_t to) {
    const task *t = &space->task;
#if TIME_LANES
    if (space->in_lanes) {
        if (!lane_sums(t, space->forms, &w->sums, from, to)) w->status = INEXACT;
        return;
    }
#endif
    start_filters(t, w, from == 0);
    if (from) run_filters(t, w, from - t->memory, from, 1, 0);
    run_filters(t, w, from, to, 1, 1);
}

ROUTINE void varying_piece(const task *t, worker *w, int64_t warm, int64_t from, int64_t to) {
    start_filters(t, w, from == 0);
    run_filters(t, w, warm, from, 0, 0);
    run_filters(t, w, from, to, 0, 1);
}

/* The part of stretch k in which the steady filter is exact, as [*from, *to). Returns 0 if it is too short. */
INLINE int steady_part(const task *t, int64_t k, int64_t *from, int64_t *to) {
    *from = t->run.stretches[2 * k] + (t->complete ? 0 : t->memory);
    *to = MIN(t->run.stretches[2 * k + 1], t->run.samples);
    return t->complete || *to - *from > t->memory;
}

ROUTINE void *sum_job(void *argument) {
    const thread_job *job = argument;
    const task *t = &job->space->task;
    const unsigned mode = flush_subnormals();
    int64_t at = 0, from, to;
    clear_sums(&job->worker->sums, t->groups);
    if (!t->run.stretch_count) varying_piece(t, job->worker, job->warm, job->from, job->to);
    for (int64_t k = 0; t->run.stretch_count && k <= t->run.stretch_count; k++) {
        if (k == t->run.stretch_count) from = to = t->run.samples;
        else if (!steady_part(t, k, &from, &to)) continue;
        if (at < from && job->from <= at && at < job->to)
            varying_piece(t, job->worker, at ? at - t->memory : 0, at, t->start_only ? MIN(from, job->to) : from);
        if (MAX(from, job->from) < MIN(to, job->to))
            steady_piece(job->space, job->worker, MAX(from, job->from), MIN(to, job->to));
        at = to;
    }
    restore_subnormals(mode);
    return NULL;
}

ROUTINE void init_worker(const task *t, worker *w) {
    w->status = SG_OK, w->owner = NULL;
    EACH(g, t->groups) attach(&w->filters[g], &t->steady[g], &w->series, &w->owner, &t->run, t->problem->linear);
}

/* Decide which filter serves the run. */
ROUTINE void plan_run(workspace *space) {
    task *t = &space->task;
    sg_run *run = &t->run;
    const sg_problem *problem = t->problem;
    int steady = !run->times && !run->yerr.data && !problem->serial && run->stretch_count;
    t->complete = steady && run->stretches[0] == 0 && run->stretches[1] >= run->samples;
    if (steady && !t->complete) {
        int64_t from, to;
        steady = 0;
        for (int64_t k = 0; k < run->stretch_count && !problem->horizons && !run->rows; k++)
            steady |= steady_part(t, k, &from, &to);
    }
    run->stretch_count = t->complete ? 1 : steady ? run->stretch_count : 0;
    t->estimated = t->complete || problem->initial != SG_STATIONARY || problem->horizons;
    t->groups = (t->parameters + OUTPUTS + (t->estimated ? STATES : 0) + PER_GROUP - 1) / PER_GROUP;
    init_worker(t, space->workers);
    space->in_lanes = 0;
#if TIME_LANES
    space->in_lanes = steady && !run->rows && run->samples >= STATES;
    EACH(c, TAPS_EACH ? 0 : CHANNELS) space->in_lanes &= !problem->linear[CHANNEL_INPUT[c]];
    if (problem->horizons) space->in_lanes &= !CHANNELS && NOISES && problem->horizons[0] == STATES && !problem->blocks;
    EACH(g, space->in_lanes ? t->groups : 0) {
        if (g && g * PER_GROUP >= t->parameters) {
            space->forms[g] = space->forms[0];
            EACH(i, (int)(offsetof(polynomials, lag) / sizeof(dual))) ((dual *)&space->forms[g])[i] = constant(((dual *)space->forms)[i][0]);
        } else {
            space->in_lanes &= difference_form(t, &space->workers->filters[g], &space->forms[g]);
        }
    }
#endif
}

/* The sums of samples [0, samples), left in worker 0. */
ROUTINE int sum_run(workspace *space, int64_t samples) {
    const task *t = &space->task;
    double dt = t->run.dt;
    const int discretising = t->run.times ? 2 + halvings_of(&space->workers->series, &dt) : 1;
    const double each = (t->run.stretch_count ? 3 : STATES * 8 * discretising) * t->groups * OUTPUTS * t->window;
    const double nanoseconds = (double)samples * STATES * (space->in_lanes ? 0.1 * (STATES + 1) : each);
    int count = (int)MIN(MIN(t->problem->threads, MAX_THREADS), nanoseconds / 1.5e5);
    space->work += nanoseconds;
    if (t->run.stretch_count) count = (int)MIN(count, samples / (2 * t->memory));
    if (count < 1 || t->start_only || t->run.rows || t->problem->serial) count = 1;
    thread_job jobs[MAX_THREADS];
    pthread_t threads[MAX_THREADS];
    int started[MAX_THREADS] = {0}, used = 1;
    jobs[0] = (thread_job){space, space->workers, 0, 0, samples};
    for (int k = 1; k < count; k++) {
        const int64_t warm = samples / count * k, latest = warm + samples / count / 4;
        const int64_t from = t->run.stretch_count ? warm : forgotten_by(t, space->workers, warm, latest);
        if (from == latest) continue;
        jobs[used - 1].to = from;
        jobs[used] = (thread_job){space, space->workers + used, warm, from, samples};
        init_worker(t, jobs[used++].worker);
    }
    if (used > 1) {
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, 8 << 20);
#if defined(__GLIBC__) && defined(CPU_CLR) /* or a new thread may wait for milliseconds on this one's core */
        cpu_set_t others;
        const int here = sched_getcpu();
        if (here >= 0 && !sched_getaffinity(0, sizeof others, &others) && CPU_COUNT(&others) > 1) {
            CPU_CLR((size_t)here, &others);
            pthread_attr_setaffinity_np(&attributes, sizeof others, &others);
        }
#endif
        for (int k = 1; k < used; k++) started[k] = !pthread_create(&threads[k], &attributes, sum_job, &jobs[k]);
        pthread_attr_destroy(&attributes);
    }
    worker *first = space->workers;
    EACH(k, used) {
        if (started[k]) pthread_join(threads[k], NULL);
        else sum_job(&jobs[k]);
        if (!k) continue;
        const worker *w = jobs[k].worker;
        sums *total = &first->sums;
        if (w->status) first->status = w->status, first->failed = w->failed;
        EACH(i, t->groups * LANES) EACH(g, t->groups) {
            total->gram[i][g] += w->sums.gram[i][g], total->spread[i][g] += w->sums.spread[i][g];
            total->variances[i][g] += w->sums.variances[i][g];
        }
        EACH(g, t->groups) total->d_quadratic[g] += w->sums.d_quadratic[g], total->d_log_det[g] += w->sums.d_log_det[g];
        total->squares += w->sums.squares, total->logarithms += w->sums.logarithms;
        total->count += w->sums.count, total->windows += w->sums.windows;
        note_loudest(total, w->sums.peak, w->sums.loudest);
    }
    if (stopped(t)) return SG_STOPPED;
    if (first->status != INEXACT) return first->status;
    first->status = SG_OK, space->in_lanes = 0;
    return sum_run(space, samples);
}
