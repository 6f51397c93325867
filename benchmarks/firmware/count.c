/* Prints the SysTick ticks of 100 no-ops, then of each step on readings.bin, in which a NaN begins an
 * episode, then of a step in which every reading is busy and every neuron fires. */

#include "controller.h"

#include <stdint.h>
#include <stdio.h>

#define SYSTICK ((volatile uint32_t *)0xE000E010)
#define LONGEST 0xFFFFFF

static controller_state state;
static float readings[CONTROLLER_READINGS], actions[CONTROLLER_ACTIONS];

static void timed_step(void)
{
    const uint32_t before = SYSTICK[2];
    const int status = controller_step(&state, readings, actions);
    const uint32_t after = SYSTICK[2];
    if (status)
        controller_reset(&state);
    else
        printf("%lu\n", (before - after) & LONGEST);
}

int main(void)
{
    FILE *file = fopen("readings.bin", "rb");
    SYSTICK[1] = LONGEST;
    SYSTICK[0] = 5; /* On, from the processor's clock. */
    while (!SYSTICK[2]) {
    }
    const uint32_t before = SYSTICK[2];
    __asm__ volatile(".rept 100\nnop\n.endr");
    printf("%lu\n", (before - SYSTICK[2]) & LONGEST);

    while (fread(readings, sizeof readings, 1, file))
        timed_step();
    for (int i = 0; i < CONTROLLER_READINGS; i++)
        readings[i] = 1;
    for (int n = 0; n < CONTROLLER_NEURONS; n++) {
        state.membranes[n] = 500000000;
        if (sizeof state.membranes[n] == sizeof(int64_t))
            state.membranes[n] *= 1 << 23;
    }
    timed_step();
    return 0;
}
