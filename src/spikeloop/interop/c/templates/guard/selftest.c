/* The sum of the membranes after a first step, in which the last reading is `value`. */
static $total first_step(${name}_state *state, float *readings, float value)
{
    float actions[${NAME}_ACTIONS];
    const float kept = readings[${NAME}_READINGS - 1];
    $total sum = 0;
    ${name}_reset(state);
    readings[${NAME}_READINGS - 1] = value;
    ${name}_step(state, readings, actions);
    readings[${NAME}_READINGS - 1] = kept;
    for (int n = 0; n < ${NAME}_MEMBRANES; n++)
        sum += ($total)state->membranes[n];
    return sum;
}

/* A wild reading must count as its limit. Its alarm then fades while the readings stay as they are,
 * until one goes to a limit. */
static int check_guard(${name}_state *state, float *readings)
{
    unsigned long alarms = 0; /* A checksum. */
    float actions[${NAME}_ACTIONS];
    const volatile $total at_limit = first_step(state, readings, $limit);
    const volatile $total beyond = first_step(state, readings, $wild);
    if (beyond != at_limit || state->alarms != ${NAME}_ALARM_OUT_OF_RANGE)
        return 5;
    for (int step = 0; step < $steps; step++) {
        if (step == $away_from)
            readings[$place] = $away;
        if (${name}_step(state, readings, actions) != 0)
            return 5;
        alarms = alarms * 31 + state->alarms;
        alarms = alarms * 31 + (unsigned long)(state->alarm_reading + 1);
        alarms = (alarms * 31 + (unsigned long)state->alarm_steps) & 0xffffffffUL;
    }
    return alarms == ${checksum}UL ? 0 : 5;
}

