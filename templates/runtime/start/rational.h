/* ---- Vector fitting ----
 *
 * Over the partial fractions phi of the present poles, minimise |sigma Y - sum N U|^2, where sigma and each N are
 * combinations of 1 and phi. The zeros of sigma are the next poles. Complex columns are kept as real parts, then
 * imaginary parts, each padded to whole vectors.
 */
typedef struct {
    int half;                  /* vectors in half a column */
    vec *v, *phi, *columns, *signal, *power;
    double *gram, *total, *sigma, *numerators, *kept;
    number *poles, *residues, *roots;
} fitting;

static size_t lay_out_fitting(const sg_equations *e, int order, void *memory, fitting *f) {
    const int terms = order + 1, size = terms * (e->inputs + 1), half = f->half = (e->rows + LANES - 1) / LANES;
    arena a = {memory ? aligned(memory) : NULL, 0};
    f->v = take(&a, half * LANES), f->power = take(&a, half * LANES), f->signal = take(&a, 2 * half * LANES);
    f->phi = take(&a, 2 * half * LANES * terms), f->columns = take(&a, 2 * half * LANES * size);
    f->gram = take(&a, size * size), f->total = take(&a, terms * terms), f->sigma = take(&a, terms);
    f->numerators = take(&a, e->outputs * size), f->kept = take(&a, e->outputs);
    f->poles = take(&a, 2 * order), f->residues = take(&a, 2 * order), f->roots = take(&a, 2 * order);
    return a.used + 64;
}

size_t sg_rational_bytes(const sg_equations *equations, int order) {
    fitting f;
    return lay_out_fitting(equations, order, NULL, &f);
}

INLINE double inner(const vec *a, const vec *b, int count) {
    vec even = ZERO, odd = ZERO;
    for (int i = 0; i < count; i += 2) even += a[i] * b[i], odd += a[i + 1] * b[i + 1];
    return total_of(even + odd);
}

/* A real basis: 1/(jv - p) for a real pole, and the sum and j times the difference for a pair. The last is 1. */
ROUTINE void fractions(const fitting *f, int order) {
    const int h = f->half;
    for (int k = 0; k < order; k++) {
        const double a = -creal(f->poles[k]), b = cimag(f->poles[k]);
        vec *first = f->phi + 2 * h * k, *second = first + 2 * h;
        EACH(i, h) {
            const vec below = f->v[i] - b, above = f->v[i] + b;
            const vec p = 1 / (a * a + below * below), q = 1 / (a * a + above * above);
            first[i] = a * p, first[h + i] = -below * p;
            if (b == 0) continue;
            first[i] += a * q, first[h + i] -= above * q;
            second[i] = below * p - above * q, second[h + i] = a * (p - q);
        }
        k += b != 0;
    }
    EACH(i, h) f->phi[2 * h * order + i] = ZERO + 1, f->phi[2 * h * order + h + i] = ZERO;
}

/* One output's numerators and squares at the present poles. Its equations for sigma are added to `total`. */
ROUTINE double regress(const sg_equations *e, const fitting *f, int order, int output) {
    const int h = f->half, terms = order + 1, known = terms * e->inputs, size = known + terms;
    EACH(c, e->inputs + 1) {
        const double *x = c < e->inputs ? e->U + 2 * c * e->rows : e->Y + 2 * output * e->rows;
        const double *weight = e->weight + output * e->rows;
        double *signal = (double *)f->signal;
        f->signal[h - 1] = f->signal[2 * h - 1] = ZERO;
        EACH(i, e->rows) signal[i] = x[2 * i] * weight[i], signal[h * LANES + i] = x[2 * i + 1] * weight[i];
        EACH(k, terms) {
            const vec *phi = f->phi + 2 * h * k;
            vec *column = f->columns + 2 * h * (c * terms + k);
            EACH(i, h) {
                column[i] = phi[i] * f->signal[i] - phi[h + i] * f->signal[h + i];
                column[h + i] = phi[i] * f->signal[h + i] + phi[h + i] * f->signal[i];
            }
        }
    }
    EACH(a, size) EACH(b, a + 1) f->gram[a * size + b] = inner(f->columns + 2 * h * a, f->columns + 2 * h * b, 2 * h);
    const double all = f->gram[size * size - 1];
    factor(size, known, f->gram, 1e-13);
    double *numerators = f->numerators + output * size;
    memcpy(numerators, f->gram + (size - 1) * size, (size_t)known * sizeof *numerators);
    backward(known, size, f->gram, numerators);
    EACH(a, known) EACH(i, 2 * h) f->signal[i] -= numerators[a] * f->columns[2 * h * a + i];
    const double squares = inner(f->signal, f->signal, 2 * h) + 1e-20 * all + 1e-300;
    EACH(i, h) f->power[i] += (f->signal[i] * f->signal[i] + f->signal[h + i] * f->signal[h + i]) / squares;
    EACH(a, terms) EACH(b, a + 1) f->total[a * terms + b] += f->gram[(known + a) * size + known + b] / squares;
    return squares;
}

/* The zeros of sigma, by Aberth's iteration, in order of falling imaginary part. */
ROUTINE void zeros_of_sigma(const fitting *f, int order) {
    number *x = f->roots;
    for (int k = 0; k < order; k++) {
        const int pair = cimag(f->poles[k]) != 0;
        f->residues[k] = f->sigma[k] + I * (pair ? f->sigma[k + 1] : 0);
        if (pair) f->residues[k + 1] = conj(f->residues[k]), k++;
    }
    EACH(k, order) x[k] = f->poles[k] * (1.01 + I * 0.02 * (1 + 0.3 * k));
    for (int round = 0, moving = 1; moving && round < 60; round++) {
        moving = 0;
        EACH(k, order) {
            number value = f->sigma[order], slope = 0, others = 0;
            EACH(i, order) {
                const number near = inverse(x[k] - f->poles[i]);
                value += f->residues[i] * near, slope -= f->residues[i] * near * near;
                others += near - (i == k ? 0 : inverse(x[k] - x[i]));
            }
            const number step = value * inverse(slope + value * others);
            if (!isfinite(norm(step))) continue;
            x[k] -= step, moving |= norm(step) > 1e-10 * norm(x[k]);
        }
    }
    EACH(i, order) EACH(j, i) if (cimag(x[i]) > cimag(x[j])) {
        const number swap = x[i];
        x[i] = x[j], x[j] = swap;
    }
}

/* Take the zeros as the next poles: in exact pairs, off the axis, and not far outside the band. */
ROUTINE void relocate(const fitting *f, int order, int stable, double lowest) {
    for (int top = 0, bottom = order - 1, k = 0; top <= bottom; top++) {
        const double size = sqrt(norm(f->roots[top])) + 1e-300;
        const number x = f->roots[top] * (MAX(lowest * (0.1 + 0.01 * k), MIN(size, 50 + 5 * k)) / size);
        const double side = stable || creal(x) < 0 ? -1 : 1, rate = MAX(fabs(creal(x)), 0.02 * lowest);
        if (top < bottom && MIN(cimag(f->roots[top]), -cimag(f->roots[bottom])) > 1e-3 * size)
            f->poles[k] = side * rate + I * cimag(x), f->poles[k + 1] = conj(f->poles[k]), k += 2, bottom--;
        else
            f->poles[k] = side * rate * (1 + 1e-4 * k), k++;
    }
}

ROUTINE void write_response(const sg_equations *e, const fitting *f, int order, double *response) {
    const int h = f->half, terms = order + 1;
    const double *sum = (const double *)f->signal;
    EACH(j, e->outputs) EACH(c, e->inputs) {
        const double *numerator = f->numerators + (j * (e->inputs + 1) + c) * terms;
        memset(f->signal, 0, 2 * (size_t)h * sizeof(vec));
        EACH(k, terms) EACH(i, 2 * h) f->signal[i] += numerator[k] * f->phi[2 * h * k + i];
        EACH(i, e->rows) *response++ = sum[i], *response++ = sum[h * LANES + i];
    }
}

double sg_rational(const sg_equations *e, int order, int rounds, int stable, double *poles, double *response,
                   double *squares, void *memory) {
    fitting f;
    lay_out_fitting(e, order, memory, &f);
    const int terms = order + 1, h = f.half, plain_rounds = rounds / 2;
    double best = INFINITY, last = INFINITY, lowest = INFINITY;
    f.v[h - 1] = ZERO;
    memcpy(f.v, e->v, (size_t)e->rows * sizeof(double)), memcpy(f.poles, poles, (size_t)order * sizeof(number));
    EACH(i, e->rows) lowest = MIN(lowest, e->v[i]);
    for (int round = 0, settled = 0; round <= rounds; round++) {
        double cost = 0;
        fractions(&f, order);
        memset(f.total, 0, (size_t)(terms * terms) * sizeof(double)), memset(f.power, 0, (size_t)h * sizeof(vec));
        EACH(j, e->outputs) cost += log(f.kept[j] = regress(e, &f, order, j));
        if (!round || cost < best) {
            best = cost, write_response(e, &f, order, response);
            memcpy(poles, f.poles, (size_t)order * sizeof(number)), memcpy(squares, f.kept, (size_t)e->outputs * sizeof(double));
        }
        const int still = fabs(cost - last) * e->rows < 0.3;
        if (round == rounds || !order || !isfinite(cost) || (still && settled)) break;
        settled |= still || round >= plain_rounds, last = cost;
        /* sigma has a mean of 1. Once that mean is weighted by the squared residuals, the poles come to rest
         * where the true sum of squares is stationary. */
        if (!settled) EACH(i, h * LANES) ((double *)f.power)[i] = i < e->rows;
        EACH(k, terms) {
            vec sum = ZERO;
            EACH(i, h) sum += f.power[i] * f.phi[2 * h * k + i];
            f.sigma[k] = total_of(sum);
        }
        factor(terms, terms, f.total, 1e-12), forward(terms, terms, f.total, f.sigma), backward(terms, terms, f.total, f.sigma);
        zeros_of_sigma(&f, order), relocate(&f, order, stable, lowest);
    }
    return isfinite(best) ? best : (double)INFINITY;
}
