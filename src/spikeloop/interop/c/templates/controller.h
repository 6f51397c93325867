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

#define ${NAME}_HAS_RANGES $has_ranges /* Without ranges, no reading is limited and no alarm is raised. */
#define ${NAME}_ALARM_OUT_OF_RANGE 1u
#define ${NAME}_ALARM_STUCK 2u
#define ${NAME}_LASTING_STEPS $lasting_steps /* Take an alarm_steps of this or more as a failure. */

/* Where each reading begins. Give it in its own unit: the scaling is inside. */
enum {
$reading_list
};

/* Where each action is. It never leaves its range. */
enum {
$action_list
};

$watch/* All that a controller remembers. Keep one for each machine. */
typedef struct ${name}_state {
    unsigned alarms; /* Those of the last step, as a mask of the ALARM bits above. */
    int alarm_reading; /* The place of the first value that raised one, or -1. */
    int alarm_steps; /* It rises by 1 in a step with an alarm, up to $most_steps, and falls by 1 in $calm_steps steps without. */
    int alarm_level; /* The steps with no alarm that would bring it to 0. */
$fields
} ${name}_state;

/* Empty the state and clear the alarms. Call it whenever the controller takes over the machine. */
void ${name}_reset(${name}_state *state);

/* One time step. Returns 0, or ${NAME}_NOT_FINITE if a reading is infinite or NaN, in which case
 * neither the state nor the actions have changed. With an alarm it still gives actions and returns 0. */
int ${name}_step(${name}_state *state, const float *readings, float *actions);

/* What to apply before the first step, after a failed one, and on a lasting alarm. */
void ${name}_safe_actions(float *actions);
$core
#ifdef __cplusplus
}
#endif

#endif
