${centring}static const struct {
    float low, high, gain, offset;
} outputs[${NAME}_ACTIONS] = {
$outputs
};

static float drive_of(const ${name}_state *state, int action)
{
    const level *readout = state->membranes + ${NAME}_NEURONS;
    float sum = readout[action];
    for (int bank = 1; bank < ${NAME}_BANKS; bank++)
        sum += readout[bank * ${NAME}_ACTIONS + action];
    return outputs[action].gain * sum + outputs[action].offset;
}

/* From 0 to `span`, in a form for which expf neither overflows nor underflows. */
static float logistic(float drive, float span)
{
    const float rest = fabsf(drive) < 80 ? expf(-fabsf(drive)) : 0;
    return span * (drive < 0 ? rest : 1) / (1 + rest);
}

${deflection}int ${name}_step(${name}_state *state, const float *readings, float *actions)
{
$admit    $advance(state, readings);
    for (int i = 0; i < ${NAME}_ACTIONS; i++) {
        const float action = outputs[i].low + logistic(drive_of(state, i), outputs[i].high - outputs[i].low);
        actions[i] = action < outputs[i].high ? action : outputs[i].high;
    }
    return 0;
}
