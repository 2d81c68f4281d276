/* ---- The factor L_d and the standard observable form, (23) to (25) ---- */
#pragma once
#include "riccati.h"
#include "values.h"

/* Replace the rows of [L, more] by a lower triangular L with the same product L L'. The rotations keep
 * the digits that a Cholesky factorisation of the rounded product would lose. */
ROUTINE void givens_update(matrix L, dual *more) {
    EACH(j, STATES) {
        if (more[j][0] == 0 && L[j][j][0] == 0) continue;
        const double unit = 1 / MAX(fabs(more[j][0]), L[j][j][0]);
        const dual a = L[j][j] * unit, b = more[j] * unit, inverse = reciprocal(root(mul(a, a) + mul(b, b)));
        const dual cosine = mul(a, inverse), sine = mul(b, inverse);
        for (int i = j; i < STATES; i++) {
            const dual old = L[i][j];
            L[i][j] = mul(cosine, old) + mul(sine, more[i]);
            more[i] = mul(cosine, more[i]) - mul(sine, old);
        }
    }
}

/* Over a short step, phi(t) Gamma is a polynomial, and its coefficients on the orthonormal Legendre
 * polynomials form a factor of Q_d. Doubling the step joins L and phi L. */
ROUTINE void noise_factor(const continuous *m, const series *s, double dt, matrix L) {
    double h = dt;
    const int halvings = halvings_of(s, &h);
    memset(L, 0, sizeof(matrix));
    EACH(noise, NOISES) {
        dual power[TERMS][STATES], column[STATES];
        EACH(i, STATES) power[0][i] = mul(m->Gamma[noise][i], root(m->intensity[noise] * h));
        EACH(k, TERMS - 1) {
            rate_of_change(m, power[k], power[k + 1]);
            EACH(i, STATES) power[k + 1][i] *= h / (k + 1);
        }
        double diagonal = 1;
        EACH(j, TERMS) {
            double weight = diagonal * sqrt(2 * j + 1); /* of t^k on polynomial j */
            EACH(i, STATES) column[i] = ZERO;
            for (int k = j; k < TERMS; k++) {
                EACH(i, STATES) column[i] += weight * power[k][i];
                weight *= (k + 1.0) * (k + 1) / ((k + 1.0 - j) * (k + j + 2));
            }
            givens_update(L, column);
            diagonal *= (j + 1.0) / (4 * j + 6);
        }
    }
    fundamentals f;
    matrix phi_minus_I, moved;
    sum_series(s, h, &f);
    EACH(k, halvings) {
        transition_matrix(m, &f, phi_minus_I);
        EACH(j, STATES) {
            EACH(i, STATES) moved[j][i] = L[i][j];
            predict_state(phi_minus_I, moved[j]);
        }
        EACH(j, STATES) givens_update(L, moved[j]);
        double_interval(phi_minus_I, h, &f);
        h *= 2;
    }
    EACH(i, STATES) EACH(j, SAMPLED[i] ? STATES : 0) L[i][j] /= dt;
}

int sg_discretize(const double *theta, double dt, int count, double *out, void *memory) {
    enum { SIZE = 3 * STATES * STATES + 2 * STAR * (STATES + STAR) + (STAR + OUTPUTS) * OUTPUTS };
    struct { series series; steady_filter steady; standard form; } *space = aligned(memory);
    steady_filter *d = &space->steady;
    standard *s = &space->form;
    for (int g = 0; !g || g * PER_GROUP < count; g++) {
        int64_t length;
        int status = discrete_model(theta, NULL, count, g, dt, &space->series, d);
        if (status || (status = steady_state(d, NULL, &length))) return status;
        memset(s, 0, sizeof *s);
        EACH(i, STATES) EACH(j, STATES) s->Phi[i][j] = d->even.phi_minus_I[i][j] + constant(i == j);
        noise_factor(&d->model, &space->series, dt, s->L);
        s->alpha[0] = constant(1);
        EACH(block, BLOCKS) {
            const int done = BLOCK_START[block], size = BLOCK_START[block + 1] - done;
            dual factor[STATES + 1];
            characteristic(d->even.phi_minus_I, BLOCK_STATES + done, size, factor);
            convolve(s->alpha, done + 1, factor, size);
        }
        standard_form(&d->model, s);

        /* The outputs' own gains combine into the joint K = P H' S^-1, and S = H P H' + R. */
        dual K[OUTPUTS][STATES], S[OUTPUTS][OUTPUTS], K_star[ROOM(STAR)][OUTPUTS];
        matrix M = {{{0}}}, P_star, none = {{{0}}};
        EACH(j, OUTPUTS) {
            dual cross[STATES];
            EACH(i, STATES) K[j][i] = d->K[j][i], cross[i] = observe(&d->model, j, d->P[i]);
            EACH(k, OUTPUTS) S[j][k] = observe(&d->model, k, cross) + (j == k ? d->R[j] : ZERO);
            EACH(k, j) {
                const dual seen = observe(&d->model, j, K[k]);
                EACH(i, STATES) K[k][i] -= mul(K[j][i], seen);
            }
        }
        EACH(i, STAR) EACH(j, OUTPUTS) {
            K_star[i][j] = ZERO;
            EACH(k, STATES) K_star[i][j] += mul(M[i][k] = s->M[i][k], K[j][k]);
        }
        memcpy(P_star, d->P, sizeof P_star);
        add_congruent(none, M, P_star);
        int at = write_duals(s->Phi[0], STATES, STATES, STATES, 1, g, count, SIZE, out, 0);
        at = write_duals(d->even.Q[0], STATES, STATES, STATES, 1, g, count, SIZE, out, at);
        at = write_duals(s->L[0], STATES, STATES, STATES, 1, g, count, SIZE, out, at);
        at = write_duals(s->M[0], STAR, STATES, STATES, 1, g, count, SIZE, out, at);
        at = write_duals(s->Phi_star[0], STAR, STAR, STAR, 1, g, count, SIZE, out, at);
        at = write_duals(s->L_star[0], STAR, STATES, STATES, 1, g, count, SIZE, out, at);
        at = write_duals(P_star[0], STAR, STAR, STATES, 1, g, count, SIZE, out, at);
        at = write_duals(K_star[0], STAR, OUTPUTS, OUTPUTS, 1, g, count, SIZE, out, at);
        write_duals(S[0], OUTPUTS, OUTPUTS, OUTPUTS, 1, g, count, SIZE, out, at);
    }
    return SG_OK;
}
