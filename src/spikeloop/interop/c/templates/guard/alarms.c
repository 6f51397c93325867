#define CALM_STEPS $calm_steps /* So many steps with no alarm take one off alarm_steps. */
#define MOST_LEVEL ($most_steps * CALM_STEPS)

static void raise_alarm(${name}_state *state, unsigned alarm, int place)
{
    if (!state->alarms || place < state->alarm_reading)
        state->alarm_reading = place;
    state->alarms |= alarm;
}

static void count_alarms(${name}_state *state)
{
    if (state->alarms || state->alarm_level) {
        const int next = state->alarm_level + (state->alarms ? CALM_STEPS : -1);
        state->alarm_level = next < MOST_LEVEL ? next : MOST_LEVEL;
        state->alarm_steps = (state->alarm_level + CALM_STEPS - 1) / CALM_STEPS;
    }
}
