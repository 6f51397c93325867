
/* A step of the same network with integers alone. Its guard has the thresholds that are marked "In the core"
 * above, and may watch fewer values. Each reading is encoded as its comment says, and saturates at +-$most_reading.
 * Each action runs from -32767, its low limit, to 32767, its high one. A machine uses this step or the
 * other, and is reset before it changes over. */
void ${name}_step_core(${name}_state *state, const int16_t *readings, int16_t *actions);
void ${name}_safe_actions_core(int16_t *actions);
