/* Leak, add the input, fire and reset: every layer within one step, from the readings to the readout. */
static void advance(${name}_state *state, const input *readings)
{
    const synapse *onward = weights + ${NAME}_READINGS * sizes[0];
    for (int n = 0; n < ${NAME}_MEMBRANES; n++)
        state->membranes[n] = scaled(state->membranes[n], neurons[n].decay) + neurons[n].bias;
    for (int n = 0; n < ${NAME}_NEURONS; n++)
        state->spikes[n] = 0;
    add_readings(state->membranes, readings);
    for (int layer = 0, first = 0; layer < LAYERS - 1; first += sizes[layer++]) {
        fire(state, layer, first, onward);
        onward += sizes[layer] * sizes[layer + 1];
    }
    for (int n = ${NAME}_NEURONS; n < ${NAME}_MEMBRANES; n++)
        state->membranes[n] = saturated(state->membranes[n]);
}
