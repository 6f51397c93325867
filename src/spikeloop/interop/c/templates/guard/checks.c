/* Each row is for `count` values in a row. */
static const struct {
    int count;
    $value low, high;
} limits$suffix[] = {
$limits
};

/* A NaN is not. */
static int within_limits$suffix(const $value *readings)
{
    for (unsigned row = 0; row < sizeof limits$suffix / sizeof *limits$suffix; row++) {
        const $value *const end = readings + limits$suffix[row].count;
        do {
            if (!(*readings >= limits$suffix[row].low && *readings <= limits$suffix[row].high))
                return 0;
        } while (++readings != end);
    }
    return 1;
}

static void limit$suffix(${name}_state *state, const $value *readings, $value *to)
{
    for (int i = 0, row = 0; i < ${NAME}_READINGS; row++) {
        const $value low = limits$suffix[row].low, high = limits$suffix[row].high;
        for (const int end = i + limits$suffix[row].count; i < end; i++) {
            to[i] = readings[i] < low ? low : readings[i] > high ? high : readings[i];
            if (to[i] != readings[i])
                raise_alarm(state, ${NAME}_ALARM_OUT_OF_RANGE, i);
        }
    }
}

$watching/* Sets the alarms, and gives the readings that the network may see. They must be finite. */
static const $value *guarded$suffix(${name}_state *state, const $value *readings, int within_limits)
{
    state->alarms = 0;
    state->alarm_reading = -1;
    if (!within_limits)
        limit$suffix(state, readings, state->limited$suffix);
$watch    count_alarms(state);
    return within_limits ? readings : state->limited$suffix;
}
