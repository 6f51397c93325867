/* A value with 0 for its stuck_steps may rest for ever, and any may rest at an end of its trained range. */
static const struct {
    int place, stuck_steps;
    $value trained_low, trained_high, steady_low, steady_high;
} watched$suffix[${NAME}_WATCHED] = {
$watched
};

static void watch$suffix(${name}_state *state, const $value *readings)
{
    for (int i = 0; i < ${NAME}_WATCHED; i++) {
        const int place = watched$suffix[i].place;
        const $value value = readings[place];
        ${name}_watch *const seen = &state->watches[i];
        if (value != seen->last$suffix || !watched$suffix[i].stuck_steps
            || value == watched$suffix[i].trained_low || value == watched$suffix[i].trained_high)
            seen->unchanged = 0;
        else if (has_reached(&seen->unchanged, watched$suffix[i].stuck_steps))
            raise_alarm(state, ${NAME}_ALARM_STUCK, place);
        seen->last$suffix = value;

        if (value >= watched$suffix[i].steady_low && value <= watched$suffix[i].steady_high)
            seen->away = 0;
        else if (has_reached(&seen->away, AWAY_STEPS))
            raise_alarm(state, ${NAME}_ALARM_OUT_OF_RANGE, place);
    }
}

