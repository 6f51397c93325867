/* See controller.h. Written by spikeloop $version. */

#include "controller.h"

#include <math.h>

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "Add -fno-finite-math-only after -ffast-math or -Ofast, or a NaN reading would get through."
#endif

$numbers
#define LAYERS $layers /* The readout is the last. */

static const int sizes[LAYERS] = {$sizes};
static const unsigned char resets_by_subtraction[LAYERS] = {$subtracts};

static const struct {
    level bias;
    multiplier $decays;
    level threshold;
} neurons[${NAME}_MEMBRANES] = {
$neurons
};

/* Layer by layer, a row for each input. A step reads only the rows of the inputs that are not 0. */
static const synapse weights[] = {
$weights
};

/* Rows are added four at a time, which saves three of every four loads and stores of a membrane. */
static void add_four_readings(level *to, const synapse *const rows[4], const multiplier values[4])
{
    const synapse *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
    const multiplier w = values[0], x = values[1], y = values[2], z = values[3];
    for (int i = 0; i < sizes[0]; i++)
        to[i] += (level)w * a[i] + (level)x * b[i] + (level)y * c[i] + (level)z * d[i];
}

static void add_readings(level *to, const input *readings)
{
    const synapse *rows[4] = {weights, weights, weights, weights};
    multiplier values[4];
    int waiting = 0;
    for (int i = 0; i < ${NAME}_READINGS; i++) {
        const multiplier value = readings[i];
        if (value == 0)
            continue;
        rows[waiting] = weights + i * sizes[0];
        values[waiting] = value > MOST_READING ? MOST_READING : value < -MOST_READING ? -MOST_READING : value;
        if (++waiting == 4) {
            add_four_readings(to, rows, values);
            waiting = 0;
        }
    }
    if (waiting) {
        while (waiting < 4)
            values[waiting++] = 0;
        add_four_readings(to, rows, values);
    }
}

static void add_four_spikes(level *to, int size, const synapse *const rows[4])
{
    const synapse *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
    for (int i = 0; i < size; i++)
        to[i] += SPIKE * (a[i] + b[i] + c[i] + d[i]);
}

/* Fire and reset the layer whose first neuron is `first`, and add its spikes to the next layer. */
static void fire(${name}_state *state, int layer, int first, const synapse *onward)
{
    const int end = first + sizes[layer], next_size = sizes[layer + 1];
    level *next = state->$inputs_go_to + end;
    const synapse *rows[4];
    int waiting = 0;
    for (int n = first; n < end; n++) {
        const level membrane = state->membranes[n];
        if (membrane < neurons[n].threshold) {
            if (TOO_LOW(membrane))
                state->membranes[n] = saturated(membrane);
            continue;
        }
        state->spikes[n] = 1;
        state->membranes[n] = resets_by_subtraction[layer] ? saturated(membrane - neurons[n].threshold) : 0;
        rows[waiting] = onward + (n - first) * next_size;
        if (++waiting == 4) {
            add_four_spikes(next, next_size, rows);
            waiting = 0;
        }
    }
    while (waiting--) {
        const synapse *row = rows[waiting];
        for (int i = 0; i < next_size; i++)
            next[i] += SPIKE * row[i];
    }
}

$advance
static int all_finite(const float *readings)
{
    for (int i = 0; i < ${NAME}_READINGS; i++)
        if (!isfinite(readings[i]))
            return 0;
    return 1;
}

void ${name}_reset(${name}_state *state)
{
    for (int n = 0; n < ${NAME}_MEMBRANES; n++)
        $levels = 0;
    for (int n = 0; n < ${NAME}_NEURONS; n++)
        state->spikes[n] = 0;
}

$step
