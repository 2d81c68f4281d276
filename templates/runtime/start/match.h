/* ---- Mapping a target onto a family, by Levenberg-Marquardt in up to three stages ----
 *
 * SIZES    every parameter moves by ratio and every residual is the logarithm of a magnitude. That is nearly
 *          linear, so it finds parameters of any size.
 * SIGNS    parameters that may cross zero move straight, and phases count.
 * RELEASE  the same, with the poles hardly held.
 */
enum { SIZES, SIGNS, RELEASE };

typedef struct { /* the derivative of one entry of [F B Gamma; H D 0] by one free parameter */
    int parameter, row, column;
    double value;
} slope;

typedef struct {
    const sg_family *family;
    const sg_target *target;
    void *kernel_workspace;
    int stage, size, drives, slope_count; /* size: of one model in `model`; drives: channels and noises */
    double *model, *derived, *system, *origin, *trial, *unit, *row, *matrix, *gradient, *held, *step, *by_power;
    double cost;
    slope *slopes;
    number *LU, *left, *right, *G, *by_G, *change, *block, *series;
} matching;

static size_t lay_out_matching(const sg_family *f, void *memory, matching *m) {
    const int n = f->states, r = f->outputs, d = m->drives = f->channels + f->noises, p = f->count;
    arena a = {memory ? aligned(memory) : NULL, 0};
    m->size = (n + r) * (n + f->channels) + (n + 1) * f->noises + r + f->channels;
    m->model = take(&a, (1 + f->parameters) * m->size), m->derived = take(&a, (1 + f->parameters) * f->derived_count);
    m->system = take(&a, (n + r) * (n + d)), m->slopes = take(&a, 3 * (int64_t)p * (n + r) * (n + d));
    m->origin = take(&a, f->parameters), m->trial = take(&a, f->parameters);
    m->unit = take(&a, p), m->row = take(&a, p), m->step = take(&a, p), m->by_power = take(&a, r * (p + 1));
    m->matrix = take(&a, p * (p + 1)), m->held = take(&a, p * (p + 1));
    m->LU = take(&a, 2 * n * n), m->left = take(&a, 2 * r * (n + r)), m->right = take(&a, 2 * d * (n + d));
    m->G = take(&a, 2 * r * d), m->by_G = take(&a, 2 * p * r * d), m->change = take(&a, 2 * p);
    m->block = take(&a, 2 * n * n), m->series = take(&a, 2 * 5 * (n + 2) + (p + 1) * n);
    return a.used + 64;
}

size_t sg_match_bytes(const sg_family *family) {
    matching m;
    return lay_out_matching(family, NULL, &m);
}

INLINE int by_ratio(const matching *m, int k) { return m->stage == SIZES || !m->family->linear[k]; }
INLINE const double *model_by(const matching *m, int k) { return m->model + (1 + m->family->free[k]) * m->size; }

/* Add one residual, whose derivatives are in `row`. */
ROUTINE void add(matching *m, double weight, double residual) {
    const int p = m->family->count;
    EACH(a, p) m->row[a] *= weight * m->unit[a];
    residual *= weight, m->cost += residual * residual;
    EACH(a, p) if (m->row[a] != 0) {
        m->gradient[a] += m->row[a] * residual;
        EACH(b, a + 1) m->matrix[a * p + b] += m->row[a] * m->row[b];
    }
}

/* The same for both parts of a complex residual, whose derivatives are in `change`. */
INLINE void add_complex(matching *m, double weight, number residual) {
    EACH(k, m->family->count) m->row[k] = creal(m->change[k]);
    add(m, weight, creal(residual));
    EACH(k, m->family->count) m->row[k] = cimag(m->change[k]);
    add(m, weight, cimag(residual));
}

/* Draw a real value towards a wanted one; `slopes` has its derivative by parameter i at i * stride. */
ROUTINE void draw(matching *m, double weight, double value, double wanted, const double *slopes, int stride, int packed) {
    if (wanted == 0 || isnan(wanted) || (value == 0 && m->stage == SIZES)) return;
    const double ratio = value / wanted;
    const int straight = m->stage != SIZES && ratio < 1;
    EACH(k, m->family->count) m->row[k] = slopes[(packed ? k : m->family->free[k]) * stride] / (straight ? wanted : value);
    add(m, weight, straight ? ratio - 1 : log(fabs(ratio)));
}

/* Berkowitz's recurrence for det(s I - A): it has no division, and no cancellation on a companion matrix. */
ROUTINE const number *characteristic(int n, const number *A, number *room) {
    number *c = room, *t = c + n + 2, *x = t + n + 2, *y = x + n + 2;
    c[0] = 1;
    EACH(k, n) {
        t[0] = A[k * n + k], c[k + 1] = 0;
        EACH(i, k) x[i] = A[i * n + k];
        EACH(power, k) {
            t[power + 1] = 0;
            EACH(i, k) {
                t[power + 1] += A[k * n + i] * x[i], y[i] = 0;
                EACH(j, k) if (A[i * n + j] != 0) y[i] += A[i * n + j] * x[j];
            }
            EACH(i, k) x[i] = y[i];
        }
        for (int i = k + 1; i > 0; i--) EACH(j, i) c[i] -= t[i - 1 - j] * c[j];
    }
    return c + 1;
}

/* The coefficients of each block's polynomial, with derivatives by a complex step. */
ROUTINE void add_poles(matching *m) {
    const sg_family *f = m->family;
    const int *states = f->block_states, p = f->count;
    const double *wanted = m->target->coefficients;
    double *values = (double *)(m->series + 5 * (f->states + 2));
    EACH(b, f->blocks) {
        const int n = f->block_sizes[b];
        for (int k = -1; k < p; k++) {
            const double step = k < 0 ? 0 : 1e-20 * (m->trial[f->free[k]] != 0 ? m->trial[f->free[k]] : 1);
            int moves = k < 0;
            EACH(i, n) EACH(j, n) {
                const int at = states[i] * f->states + states[j];
                m->block[i * n + j] = m->model[at] + I * (k < 0 ? 0 : step * model_by(m, k)[at]);
                moves |= cimag(m->block[i * n + j]) != 0;
            }
            const number *c = moves ? characteristic(n, m->block, m->series) : NULL;
            EACH(i, n) values[(k + 1) * n + i] = !c ? 0 : k < 0 ? creal(c[i]) : cimag(c[i]) / step;
        }
        EACH(i, n) draw(m, m->stage == RELEASE ? 0.01 : n > 2 ? 100 : 3, values[i], wanted[i], values + n + i, n, 1);
        states += n, wanted += n;
    }
}

INLINE double system_entry(const sg_family *f, const double *model, int i, int j) {
    const int n = f->states, c = f->channels, w = f->noises;
    const double *B = model + n * n, *Gamma = B + n * c, *H = Gamma + n * w, *D = H + f->outputs * n;
    if (i < n) return j < n ? model[i * n + j] : j < n + c ? B[i * c + j - n] : Gamma[i * w + j - n - c];
    return j < n ? H[(i - n) * n + j] : j < n + c ? D[(i - n) * c + j - n] : 0;
}

ROUTINE void read_system(matching *m) {
    const sg_family *f = m->family;
    const int height = f->states + f->outputs, width = f->states + m->drives;
    m->slope_count = 0;
    EACH(i, height) EACH(j, width) m->system[i * width + j] = system_entry(f, m->model, i, j);
    EACH(k, f->count) EACH(i, height) EACH(j, width) {
        const double value = system_entry(f, model_by(m, k), i, j);
        if (value != 0) m->slopes[m->slope_count++] = (slope){k, i, j, value};
    }
}

/* G = H (j omega - F)^-1 [B Gamma] + D and its derivatives. Without pivoting, the states' units do not matter. */
ROUTINE void respond(matching *m, double omega) {
    const int n = m->family->states, r = m->family->outputs, d = m->drives, width = n + d;
    number *A = m->LU;
    EACH(i, n) {
        EACH(j, n) A[i * n + j] = -m->system[i * width + j];
        A[i * n + i] += m->family->sampled[i] ? 1 : I * omega;
        EACH(k, i) if (A[i * n + k] != 0) {
            A[i * n + k] *= A[k * n + k];
            for (int j = k + 1; j < n; j++) A[i * n + j] -= A[i * n + k] * A[k * n + j];
        }
        A[i * n + i] = inverse(A[i * n + i]);
    }
    EACH(c, d) {
        number *x = m->right + c * width;
        EACH(i, n) {
            x[i] = m->system[i * width + n + c];
            EACH(j, i) x[i] -= A[i * n + j] * x[j];
        }
        for (int i = n - 1; i >= 0; i--) {
            for (int j = i + 1; j < n; j++) x[i] -= A[i * n + j] * x[j];
            x[i] *= A[i * n + i];
        }
        EACH(j, d) x[n + j] = j == c;
    }
    EACH(a, r) {
        number *z = m->left + a * (n + r);
        const double *H = m->system + (n + a) * width;
        EACH(i, n) {
            z[i] = H[i];
            EACH(j, i) z[i] -= z[j] * A[j * n + i];
            z[i] *= A[i * n + i];
        }
        for (int i = n - 1; i >= 0; i--) EACH(j, i) z[j] -= z[i] * A[i * n + j];
        EACH(j, r) z[n + j] = j == a;
        EACH(c, d) {
            m->G[a * d + c] = H[n + c];
            EACH(i, n) m->G[a * d + c] += H[i] * m->right[c * width + i];
        }
    }
    memset(m->by_G, 0, (size_t)(m->family->count * r * d) * sizeof(number));
    EACH(k, m->slope_count) {
        const slope s = m->slopes[k];
        EACH(a, r) {
            const number weight = m->left[a * (n + r) + s.row] * s.value;
            EACH(c, weight != 0 ? d : 0) m->by_G[(s.parameter * r + a) * d + c] += weight * m->right[c * width + s.column];
        }
    }
}

ROUTINE void add_response(matching *m, int point, int output, int input) {
    const sg_family *f = m->family;
    const sg_target *t = m->target;
    const int at = (output * f->inputs + input) * t->points + point, delays = m->size - f->channels;
    const number wanted = ((const number *)t->response)[at], s = I * t->omega[point];
    number value = 0;
    memset(m->change, 0, (size_t)f->count * sizeof(number));
    EACH(c, f->channels) if (f->input_of[c] == input) {
        const double late = m->model[delays + c] - t->delays[input];
        const number G = m->G[output * m->drives + c], turn = late != 0 ? cexp(-s * late) : 1;
        value += G * turn;
        EACH(k, f->count)
            m->change[k] += turn * (m->by_G[(k * f->outputs + output) * m->drives + c] - s * G * model_by(m, k)[delays + c]);
    }
    if (m->stage != SIZES) {
        add_complex(m, t->response_weight[at], value - wanted);
    } else if (norm(value) > 0 && norm(wanted) > 0) {
        const number over = inverse(value);
        EACH(k, f->count) m->row[k] = creal(m->change[k] * over);
        add(m, t->response_weight[at] * sqrt(norm(wanted)), log(norm(value) / norm(wanted)) / 2);
    }
}

/* The cross-spectrum of two outputs, with its derivatives in `change`. */
ROUTINE number cross_spectrum(matching *m, int a, int b) {
    const sg_family *f = m->family;
    const int r = f->outputs, d = m->drives, R = m->size - f->channels - r, Q = R - f->noises - f->channels;
    const double rate = 1 / m->target->dt;
    number value = a == b ? m->model[R + a] : 0;
    EACH(k, f->count) m->change[k] = a == b ? model_by(m, k)[R + a] : 0;
    for (int c = f->channels; c < d; c++) {
        const number first = m->G[a * d + c] * rate, second = conj(m->G[b * d + c]) * rate, both = first * conj(m->G[b * d + c]);
        value += both * m->model[Q + c];
        EACH(k, f->count) {
            const number moved = m->by_G[(k * r + a) * d + c] * second + first * conj(m->by_G[(k * r + b) * d + c]);
            m->change[k] += moved * m->model[Q + c] + both * model_by(m, k)[Q + c];
        }
    }
    return value;
}

ROUTINE void add_spectrum(matching *m, int point) {
    const sg_target *t = m->target;
    const int p = m->family->count, r = m->family->outputs;
    EACH(a, r) {
        double *own = m->by_power + a * (p + 1); /* the derivatives of its logarithm, then the power */
        if (!((own[p] = creal(cross_spectrum(m, a, a))) > 0)) continue;
        EACH(k, p) m->row[k] = own[k] = creal(m->change[k]) / own[p];
        add(m, t->spectrum_weight[point], log(own[p] / t->spectrum[a * t->points + point]));
        EACH(b, t->coherency && m->stage != SIZES ? a : 0) {
            const double *other = m->by_power + b * (p + 1), unit = 1 / sqrt(own[p]) / sqrt(other[p]);
            if (!(other[p] > 0)) continue;
            const number coherency = cross_spectrum(m, a, b) * unit;
            EACH(k, p) m->change[k] = m->change[k] * unit - coherency * (own[k] + other[k]) / 2;
            add_complex(m, 2 * t->spectrum_weight[point], coherency - ((const number *)t->coherency)[(a * r + b) * t->points + point]);
        }
    }
}

/* The cost at `trial`, with its gradient and matrix. */
ROUTINE double misfit(matching *m) {
    const sg_family *f = m->family;
    const sg_target *t = m->target;
    const int p = f->count, delays = m->size - f->channels;
    m->cost = 0, m->gradient = m->matrix + p * p;
    memset(m->matrix, 0, (size_t)(p * (p + 1)) * sizeof(double));
    f->continuous(m->trial, t->dt, f->parameters, m->model, m->kernel_workspace);
    EACH(i, f->noises + f->outputs + f->channels) if (!(m->model[m->size - 1 - i] >= 0)) return INFINITY;
    EACH(k, p) {
        const double value = m->trial[f->free[k]], hint = t->hints ? t->hints[f->free[k]] : (double)NAN;
        m->unit[k] = by_ratio(m, k) ? value : 1;
        /* A faint pull keeps what the target does not determine from drifting away. */
        const int hinted = hint / value > 0;
        if (!hinted && (!by_ratio(m, k) || value == 0)) continue;
        const double weight = hinted ? 10 : 0.02, residual = weight * log(value / (hinted ? hint : m->origin[f->free[k]]));
        const double slope = weight * m->unit[k] / value;
        m->cost += residual * residual, m->gradient[k] += slope * residual, m->matrix[k * p + k] += slope * slope;
    }
    if (t->hints && f->derived_count) f->derived(m->trial, f->parameters, m->derived);
    EACH(i, t->hints ? f->derived_count : 0)
        draw(m, 10, m->derived[i], t->hints[f->parameters + i], m->derived + f->derived_count + i, f->derived_count, 0);
    if (t->coefficients) add_poles(m);
    EACH(c, m->stage == SIZES ? f->channels : 0)
        draw(m, 1, m->model[delays + c], MAX(t->delays[f->input_of[c]], 0.1 * t->dt), m->model + m->size + delays + c, m->size, 0);
    read_system(m);
    EACH(point, t->points) {
        respond(m, t->omega[point]);
        EACH(j, f->outputs) EACH(i, f->inputs) add_response(m, point, j, i);
        add_spectrum(m, point);
    }
    double check = m->cost;
    EACH(k, p) check += m->gradient[k] + m->matrix[k * p + k];
    return isfinite(check) ? m->cost : (double)INFINITY;
}

/* A damped step from theta into `trial`. Returns the fall in cost that it promises. */
ROUTINE double propose(matching *m, const double *theta, double damping) {
    const sg_family *f = m->family;
    const int p = f->count;
    const double *gradient = m->held + p * p;
    double promise = 0, longest = 0;
    memcpy(m->matrix, m->held, (size_t)(p * p) * sizeof(double));
    EACH(k, p) {
        const double value = theta[f->free[k]], rise = by_ratio(m, k) ? -gradient[k] * value : -gradient[k];
        m->step[k] = -gradient[k], m->matrix[k * p + k] += by_ratio(m, k) ? 0.1 * damping : 0;
        if ((value <= f->lower[k] && rise < 0) || (value >= f->upper[k] && rise > 0)) m->matrix[k * p + k] *= 1e12;
    }
    factor(p, p, m->matrix, damping), forward(p, p, m->matrix, m->step), backward(p, p, m->matrix, m->step);
    EACH(k, p) promise -= m->step[k] * gradient[k], longest = MAX(longest, by_ratio(m, k) ? fabs(m->step[k]) : 0);
    EACH(k, p) {
        const double value = theta[f->free[k]], step = m->step[k] / MAX(1, longest / (m->stage == SIZES ? 6 : 2));
        m->trial[f->free[k]] = MAX(f->lower[k], MIN(by_ratio(m, k) ? value * exp(step) : value + step, f->upper[k]));
    }
    return promise;
}

ROUTINE double settle(matching *m, int stage, double *theta) {
    const size_t bytes = (size_t)m->family->parameters * sizeof(double), p = (size_t)m->family->count;
    double best = INFINITY, damping = 1e-5;
    m->stage = stage, memcpy(m->origin, theta, bytes), memcpy(m->trial, theta, bytes);
    EACH(round, 40) {
        const double cost = misfit(m);
        if (cost < best) {
            best = cost, damping = MAX(damping / 10, 1e-12);
            memcpy(theta, m->trial, bytes), memcpy(m->held, m->matrix, p * (p + 1) * sizeof(double));
        } else if (!round || (damping = MAX(damping * 10, 1e-4)) > 1e4) {
            break;
        }
        if (propose(m, theta, damping) < (0.01 * best + 2e-4) / (1 + 100 * damping)) break;
    }
    return best;
}

double sg_match(const sg_family *family, const sg_target *target, int release, double *theta, void *memory,
                void *kernel_workspace) {
    matching m = {.family = family, .target = target, .kernel_workspace = kernel_workspace};
    int phases = family->inputs || family->outputs > 1;
    lay_out_matching(family, memory, &m);
    double cost = settle(&m, SIZES, theta);
    if (phases) cost = settle(&m, SIGNS, theta);
    return release ? settle(&m, RELEASE, theta) : cost;
}
