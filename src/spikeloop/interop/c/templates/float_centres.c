/* These are taken off the readings first. Float32 would lose a small change beside a large offset. */
static const float centres[${NAME}_READINGS] = {
$centres
};

static void advance_centred(${name}_state *state, const float *readings)
{
    for (int i = 0; i < ${NAME}_READINGS; i++)
        state->offsets[i] = readings[i] - centres[i];
    advance(state, state->offsets);
}

