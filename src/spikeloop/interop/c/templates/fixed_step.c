#define DRIVE_PER_ENTRY $drive_per_entry
#define ENTRIES $entries
#define FULL_ACTION INT32_C($full_action)

/* The upper half of the logistic function, stretched to run from -FULL_ACTION to FULL_ACTION. */
static const int16_t curve[ENTRIES] = {
$curve
};

static const struct {
    multiplier factors[${NAME}_BANKS];
    int32_t offset;
} drives[${NAME}_ACTIONS] = {
$drives
};

static int16_t squashed(int64_t drive)
{
    const int32_t flat = (ENTRIES - 1) * (int32_t)DRIVE_PER_ENTRY - 1;
    const int32_t size = drive > flat || drive < -flat ? flat : (int32_t)(drive < 0 ? -drive : drive);
    const int32_t entry = size / DRIVE_PER_ENTRY, past = size % DRIVE_PER_ENTRY;
    const int32_t value = curve[entry] + (curve[entry + 1] - curve[entry]) * past / DRIVE_PER_ENTRY;
    return (int16_t)(drive < 0 ? -value : value);
}

static input deflection(const ${name}_state *state, int action)
{
    const level *readout = state->membranes + ${NAME}_NEURONS;
    int64_t drive = drives[action].offset;
    for (int bank = 0; bank < ${NAME}_BANKS; bank++)
        drive += as_drive(readout[bank * ${NAME}_ACTIONS + action], drives[action].factors[bank]);
    return squashed(drive);
}

static void act(${name}_state *state, const int16_t *readings, int16_t *actions)
{
    advance(state, readings);
    for (int i = 0; i < ${NAME}_ACTIONS; i++)
        actions[i] = deflection(state, i);
}

void ${name}_step_core(${name}_state *state, const int16_t *readings, int16_t *actions)
{
    act(state, $core_readings, actions);
}

void ${name}_safe_actions_core(int16_t *actions)
{
    static const int16_t safe[${NAME}_ACTIONS] = {
$safe
    };
    for (int i = 0; i < ${NAME}_ACTIONS; i++)
        actions[i] = safe[i];
}

/* The core needs nothing from here on, where SI units are turned into its integers and back. */

static const struct {
    int count;
    float centre, scale;
} inputs[] = {
$inputs
};

static const struct {
    float low, high, step;
} outputs[${NAME}_ACTIONS] = {
$outputs
};

static int16_t rounded(float value)
{
    if (fabsf(value) >= MOST_READING)
        return value < 0 ? -MOST_READING : MOST_READING;
    return (int16_t)(value < 0 ? value - 0.5f : value + 0.5f);
}

int ${name}_step(${name}_state *state, const float *readings, float *actions)
{
    int16_t encoded[${NAME}_READINGS], commands[${NAME}_ACTIONS];
$admit    for (int i = 0, kind = 0; i < ${NAME}_READINGS; kind++)
        for (const int end = i + inputs[kind].count; i < end; i++)
            encoded[i] = rounded((readings[i] - inputs[kind].centre) * inputs[kind].scale);
    act(state, encoded, commands);
    for (int i = 0; i < ${NAME}_ACTIONS; i++) {
        const float action = outputs[i].low + outputs[i].step * (float)(commands[i] + FULL_ACTION);
        actions[i] = action < outputs[i].high ? action : outputs[i].high;
    }
    return 0;
}
