/* Prints the timer's ticks of 100 no-ops, then of each step on readings.bin, in which a NaN begins an
 * episode, then of a step with the readings and membranes in worst.bin, in which everything is busy. */

#include "controller.h"

#include <stdint.h>
#include <stdio.h>

/* The board's first timer counts down in 32 bits. A large convolution would overrun the 24 of SysTick. */
#define TIMER ((volatile uint32_t *)0x40000000)
enum { CONTROL, VALUE, RELOAD };

static controller_state state;
static float readings[CONTROLLER_READINGS], actions[CONTROLLER_ACTIONS], primed[CONTROLLER_NEURONS];

static void timed_step(void)
{
    const uint32_t before = TIMER[VALUE];
    const int status = controller_step(&state, readings, actions);
    const uint32_t after = TIMER[VALUE];
    if (status)
        controller_reset(&state);
    else
        printf("%lu\n", before - after);
}

int main(void)
{
    FILE *file = fopen("readings.bin", "rb");
    TIMER[RELOAD] = TIMER[VALUE] = UINT32_MAX;
    TIMER[CONTROL] = 1;
    const uint32_t before = TIMER[VALUE];
    __asm__ volatile(".rept 100\nnop\n.endr");
    printf("%lu\n", before - TIMER[VALUE]);

    while (fread(readings, sizeof readings, 1, file))
        timed_step();
    file = fopen("worst.bin", "rb");
    if (!fread(readings, sizeof readings, 1, file) || !fread(primed, sizeof primed, 1, file))
        return 1;
    for (int n = 0; n < CONTROLLER_NEURONS; n++) {
        state.spikes[n] = 1; /* A recurrent layer reads these. */
        state.membranes[n] = (__typeof__(+state.membranes[n]))primed[n];
        if (sizeof state.membranes[n] == sizeof(int64_t))
            state.membranes[n] *= 1 << 23;
    }
    timed_step();
    return 0;
}
