${centring}static const struct {
    float low, high, gain, offset;
} outputs[${NAME}_ACTIONS] = {
$outputs
};

int ${name}_step(${name}_state *state, const float *readings, float *actions)
{
    if (!all_finite(readings))
        return ${NAME}_NOT_FINITE;
    $advance(state, readings);
    for (int i = 0; i < ${NAME}_ACTIONS; i++) {
        const float drive = outputs[i].gain * state->membranes[${NAME}_NEURONS + i] + outputs[i].offset;
        /* The logistic function, in a form for which expf neither overflows nor underflows. */
        const float rest = fabsf(drive) < 80 ? expf(-fabsf(drive)) : 0;
        const float action = outputs[i].low + (outputs[i].high - outputs[i].low) * (drive < 0 ? rest : 1) / (1 + rest);
        actions[i] = action < outputs[i].high ? action : outputs[i].high;
    }
    return 0;
}
