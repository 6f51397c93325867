/* See controller.h. Written by spikeloop $version. */

#include "controller.h"

#include <math.h>

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "Add -fno-finite-math-only after -ffast-math or -Ofast, or a NaN reading would get through."
#endif

$numbers
static multiplier limited(multiplier value)
{
    return value > MOST_READING ? MOST_READING : value < -MOST_READING ? -MOST_READING : value;
}

static inline void add_row(level *to, int size, const synapse *row, multiplier value)
{
    for (int i = 0; i < size; i++)
        to[i] += (level)value * row[i];
}

$functions
$layers
$feedback/* Every layer within one step, from the readings to the readout. */
static void advance(${name}_state *state, const input *readings)
{
$calls
}

static int all_finite(const float *readings)
{
    for (int i = 0; i < ${NAME}_READINGS; i++)
        if (!isfinite(readings[i]))
            return 0;
    return 1;
}

${guard}void ${name}_reset(${name}_state *state)
{
$clearing
    state->alarms = 0;
    state->alarm_reading = -1;
    state->alarm_steps = state->alarm_level = 0;
}

void ${name}_safe_actions(float *actions)
{
    static const float safe[${NAME}_ACTIONS] = {
$safe
    };
    for (int i = 0; i < ${NAME}_ACTIONS; i++)
        actions[i] = safe[i];
}

$step
