/* Replays a recorded episode on the target. Written by spikeloop $version.
 *
 *     cc -std=c99 controller.c selftest.c -lm -o selftest && ./selftest
 *
 * It exits with 0 if all is well, 1 for other spikes, 2 for other membranes, 3 for other actions, 4 if a
 * NaN reading is mishandled, and 5 if the guard or the safe actions are wrong.
 * To call ${name}_selftest from your own main, define ${NAME}_NO_MAIN.
 */

#include "controller.h"

#include <math.h>

#define STEPS $steps
#define AFRESH (-2)

/* Each step's readings that are not 0, up to a place of -1. A place of AFRESH comes before a step from rest. */
static const struct {
    int place;
    float value;
} recorded[] = {
$recorded
};

static const struct {
    unsigned long spikes; /* A checksum. */
    $level membranes, slack; /* Their sum, and how far rounding may move it. */
    float actions[${NAME}_ACTIONS];
} expected[STEPS] = {
$expected
};

static const float action_slack[${NAME}_ACTIONS] = {$action_slack};

static const float safe[${NAME}_ACTIONS] = {
$safe
};

${guard_check}int ${name}_selftest(void);

int ${name}_selftest(void)
{
    static ${name}_state state; /* A large network's would not fit on the stack. */
    static float readings[${NAME}_READINGS], actions[${NAME}_ACTIONS];
    ${name}_reset(&state);
    for (int step = 0, next = 0; step < STEPS; step++, next++) {
        unsigned long spikes = 0;
        const $total slack = ($total)expected[step].slack;
        $total gap = -($total)expected[step].membranes;
        if (recorded[next].place == AFRESH) {
            ${name}_reset(&state);
            next++;
        }
        for (int i = 0; i < ${NAME}_READINGS; i++)
            readings[i] = 0;
        readings[${NAME}_READINGS - 1] = NAN;
        if (${name}_step(&state, readings, actions) != ${NAME}_NOT_FINITE)
            return 4;
        readings[${NAME}_READINGS - 1] = 0;
        for (; recorded[next].place >= 0; next++)
            readings[recorded[next].place] = recorded[next].value;
        if (${name}_step(&state, readings, actions) != 0)
            return 4;

        for (int n = 0; n < ${NAME}_NEURONS; n++)
            spikes = (spikes * 31 + state.spikes[n]) & 0xffffffffUL;
        if (spikes != expected[step].spikes)
            return 1;
        for (int n = 0; n < ${NAME}_MEMBRANES; n++)
            gap += ($total)state.membranes[n];
        if (!(-slack <= gap && gap <= slack))
            return 2;
        for (int i = 0; i < ${NAME}_ACTIONS; i++)
            if (!(fabsf(actions[i] - expected[step].actions[i]) <= action_slack[i]))
                return 3;
    }
    ${name}_safe_actions(actions);
    for (int i = 0; i < ${NAME}_ACTIONS; i++)
        if (actions[i] != safe[i])
            return 5;
    return $ending;
}

#ifndef ${NAME}_NO_MAIN
int main(void)
{
    return ${name}_selftest();
}
#endif
