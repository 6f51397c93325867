/* The readings stay as they are, until one goes to its limit and at last one is wild. */
static int check_guard(${name}_state *state, float *readings)
{
    unsigned long alarms = 0; /* A checksum. */
    float actions[${NAME}_ACTIONS];
    ${name}_reset(state);
    for (int step = 0; step < $steps; step++) {
        if (step == $away_from)
            readings[$place] = $away;
        if (step == $steps - 1)
            readings[${NAME}_READINGS - 1] = $wild;
        if (${name}_step(state, readings, actions) != 0)
            return 5;
        alarms = alarms * 31 + state->alarms;
        alarms = alarms * 31 + (unsigned long)(state->alarm_reading + 1);
        alarms = (alarms * 31 + (unsigned long)state->alarm_steps) & 0xffffffffUL;
    }
    return alarms == ${checksum}UL ? 0 : 5;
}

