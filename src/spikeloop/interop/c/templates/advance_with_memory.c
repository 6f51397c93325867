#define FED_BACK $fed_back /* The last actions, whose rows of weights follow those of the readings. */

/* An action, on a scale that has 0 in the middle of its range. */
static input deflection(const ${name}_state *state, int action);

static void add_last_actions(${name}_state *state)
{
    for (int action = 0; action < FED_BACK; action++) {
        const synapse *row = weights + (${NAME}_READINGS + action) * sizes[0];
        const multiplier value = deflection(state, action);
        for (int i = 0; i < sizes[0]; i++)
            state->currents[i] += (level)value * row[i];
    }
}

/* Leak the membranes of the layer whose first neuron is `first`, and add their currents. */
static void charge(${name}_state *state, int layer, int first)
{
    for (int n = first; n < first + sizes[layer]; n++) {
        state->currents[n] = saturated(state->currents[n]);
        state->membranes[n] = scaled(state->membranes[n], neurons[n].decay) + state->currents[n];
    }
}

/* Inputs add to currents, and currents to membranes: every layer within one step, from the readings to the
 * readout. A synapse lets in 1 - synapse_decay of its input, and the weights and biases include that. */
static void advance(${name}_state *state, const input *readings)
{
    const synapse *onward = weights + (${NAME}_READINGS + FED_BACK) * sizes[0];
    for (int n = 0; n < ${NAME}_MEMBRANES; n++)
        state->currents[n] = scaled(state->currents[n], neurons[n].synapse_decay) + neurons[n].bias;
    for (int n = 0; n < ${NAME}_NEURONS; n++)
        state->spikes[n] = 0;
    add_readings(state->currents, readings);
    add_last_actions(state);
    for (int layer = 0, first = 0; layer < LAYERS - 1; first += sizes[layer++]) {
        charge(state, layer, first);
        fire(state, layer, first, onward);
        onward += sizes[layer] * sizes[layer + 1];
    }
    charge(state, LAYERS - 1, ${NAME}_NEURONS);
    for (int n = ${NAME}_NEURONS; n < ${NAME}_MEMBRANES; n++)
        state->membranes[n] = saturated(state->membranes[n]);
}
