/* A $spiking controller, $arithmetic. Written by spikeloop $version.
 *
$about
 */

#ifndef ${NAME}_H
#define ${NAME}_H
$includes
#ifdef __cplusplus
extern "C" {
#endif

#define ${NAME}_DT $dt /* Seconds between steps. */
#define ${NAME}_READINGS $readings
#define ${NAME}_ACTIONS $actions
#define ${NAME}_NEURONS $neurons /* Of all hidden layers. */
#define ${NAME}_BANKS $banks /* Of the readout. Each has a neuron for every action, and they are summed. */
#define ${NAME}_MEMBRANES (${NAME}_NEURONS + ${NAME}_BANKS * ${NAME}_ACTIONS)
#define ${NAME}_NOT_FINITE 1

/* Where each reading begins. Give it in its own unit: the scaling is inside. */
enum {
$reading_list
};

/* Where each action is. It never leaves its range. */
enum {
$action_list
};

/* All that a controller remembers. Keep one for each machine. */
typedef struct ${name}_state {
$fields
} ${name}_state;

/* Empty the state. Call it before the first step of each episode. */
void ${name}_reset(${name}_state *state);

/* One time step. Returns 0, or ${NAME}_NOT_FINITE if a reading is infinite or NaN, in which case
 * neither the state nor the actions have changed. */
int ${name}_step(${name}_state *state, const float *readings, float *actions);
$core
#ifdef __cplusplus
}
#endif

#endif
