/* ---- The steps that every Kalman filter here is made of ----
 *
 * A model's own file has state_change and observe. A small model's has the other three as well, written out.
 */
#pragma once
#include "model.h"

/* x <- Phi x */
INLINE void predict_state(const matrix phi_minus_I, dual *x) {
    dual change[STATES];
    state_change(phi_minus_I, x, change);
    SMALL EACH(i, STATES) x[i] += change[i];
}

#if !PRINTED_FILTER

/* P <- Phi P Phi' + Q, for a symmetric P, which Q may be. */
FILTER_STEP void predict_covariance(const matrix phi_minus_I, const matrix Q, matrix P) {
    matrix half;
    dual change[STATES];
    SMALL EACH(i, STATES) {
        state_change(phi_minus_I, P[i], change);
        SMALL EACH(j, STATES) half[j][i] = P[i][j] + change[j];
    }
    SMALL EACH(i, STATES) {
        state_change(phi_minus_I, half[i], change);
        SMALL EACH(j, i + 1) P[i][j] = P[j][i] = Q[i][j] + (half[i][j] + change[j]);
    }
}

/* For output j: S = H P H' + R,  K = P H' / S,  P <- P - K H P.  Returns S. */
FILTER_STEP dual update_covariance(const continuous *m, int j, dual R, matrix P, dual *K) {
    dual cross[STATES];
    SMALL EACH(i, STATES) cross[i] = observe(m, j, P[i]);
    const dual S = observe(m, j, cross) + R, inverse = reciprocal(S);
    SMALL EACH(i, STATES) K[i] = mul(cross[i], inverse);
    SMALL EACH(i, STATES) SMALL EACH(k, i + 1) P[k][i] = P[i][k] -= mul(K[i], cross[k]);
    return S;
}

/* x <- x + K eta */
INLINE void update_state(const dual *K, dual eta, dual *x) { SMALL EACH(i, STATES) x[i] += mul(K[i], eta); }

#endif
