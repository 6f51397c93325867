static void raise_alarm(${name}_state *state, unsigned alarm, int place)
{
    if (!state->alarms || place < state->alarm_reading)
        state->alarm_reading = place;
    state->alarms |= alarm;
}

static void count_alarms(${name}_state *state)
{
    state->alarm_steps = state->alarms ? state->alarm_steps + (state->alarm_steps < 32767) : 0;
}
