/* Steps argv[1] controllers. For each in turn it reads the readings, and writes the status, the alarms,
 * the actions and the state, all as raw bytes. With -DCORE the readings and actions are the integer core's. */

#include "controller.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef CORE
typedef int16_t value;
#define STEP(...) (controller_step_core(__VA_ARGS__), 0)
#else
typedef float value;
#define STEP controller_step
#endif

int main(int argc, char **argv)
{
    const int count = atoi(argv[argc - 1]);
    controller_state *states = calloc(count, sizeof *states);
    value(*readings)[CONTROLLER_READINGS] = calloc(count, sizeof *readings);
    value actions[CONTROLLER_ACTIONS] = {0};
    for (int i = 0; i < count; i++)
        controller_reset(&states[i]);
    while (fread(readings, sizeof *readings, count, stdin) == (size_t)count) {
        for (int i = 0; i < count; i++) {
            const int status = STEP(&states[i], readings[i], actions);
            fwrite(&status, sizeof status, 1, stdout);
            const int alarms[] = {(int)states[i].alarms, states[i].alarm_reading, states[i].alarm_steps};
            fwrite(alarms, sizeof alarms, 1, stdout);
            fwrite(actions, sizeof actions, 1, stdout);
            fwrite(states[i].membranes, sizeof states[i].membranes, 1, stdout);
            fwrite(states[i].spikes, sizeof states[i].spikes, 1, stdout);
        }
        fflush(stdout);
    }
    free(states);
    free(readings);
    return 0;
}
