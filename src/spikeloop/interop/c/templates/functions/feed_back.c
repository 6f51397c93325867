/* An action, on a scale that has 0 in the middle of its range. */
static input deflection(const ${name}_state *state, int action);

static void feed_back(const ${name}_state *state, input *last_actions)
{
    for (int action = 0; action < ${NAME}_ACTIONS; action++)
        last_actions[action] = deflection(state, action);
}
