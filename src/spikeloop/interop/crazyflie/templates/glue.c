/* Runs the network as the Crazyflie firmware's out-of-tree controller. Written by spikeloop $version.
 *
 * This code has flown only in simulation. See README.md before you flash it.
 */

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "autoconf.h"
#include "controller.h"
#include "estimator.h"
#include "log.h"
#include "platform_defaults.h"
#include "supervisor.h"

#include "network/controller.h"

#ifndef CONFIG_ENABLE_THRUST_BAT_COMPENSATED
#error "Set CONFIG_ENABLE_THRUST_BAT_COMPENSATED. Without it a motor's command is a voltage, and not a thrust."
#endif

#define TICKS_PER_STEP $ticks /* The firmware calls the controller every millisecond. */
#define THRUST_COEFFICIENT $thrust_coefficient /* Newtons over (rad/s)^2, as in training. */
#define SIGHT 1.0f /* The way to the target is shortened to so many metres, as in the quadrotor's world. */
#define RADIANS_PER_DEGREE 0.017453292f

/* The actions of the motors M1 to M4. */
static const int action_of_motor[NETWORK_ACTIONS] = {
    NETWORK_ACTION_FRONT_RIGHT,
    NETWORK_ACTION_REAR_RIGHT,
    NETWORK_ACTION_REAR_LEFT,
    NETWORK_ACTION_FRONT_LEFT,
};

/* The motors run only while the status is FLYING. */
enum { DISARMED, NO_SET_POINT, NO_POSITION_ESTIMATE, FLYING, NOT_FINITE, LASTING_ALARM };

static network_state network;
static float readings[NETWORK_READINGS], actions[NETWORK_ACTIONS];
static point_t target;
static velocity_t target_velocity;
static int ticks_to_step;
static uint8_t status;

/* These outlast a flight, so that the cause of a fall can be read afterwards. */
static uint8_t failure, alarms, alarm_reading;

int network_selftest(void);

static bool gives_position(const setpoint_t *setpoint)
{
    return setpoint->mode.x == modeAbs && setpoint->mode.y == modeAbs && setpoint->mode.z == modeAbs;
}

/* A gamepad's set point has no height either, but it has a roll or a speed. */
static bool is_stop(const setpoint_t *setpoint)
{
    return setpoint->mode.x == modeDisable && setpoint->mode.z == modeDisable && setpoint->mode.roll == modeDisable;
}

static bool has_failed(void)
{
    return status == NOT_FINITE || status == LASTING_ALARM;
}

static uint8_t next_status(const setpoint_t *setpoint)
{
    if (!supervisorIsArmed() || !supervisorCanFly())
        return DISARMED;
    if (has_failed() && !is_stop(setpoint))
        return status;
    if (setpoint->mode.z == modeDisable) /* A stop, or thrust from a gamepad. */
        return NO_SET_POINT;
    if (stateEstimatorGetType() == StateEstimatorTypeComplementary)
        return NO_POSITION_ESTIMATE;
    return status == FLYING || gives_position(setpoint) ? FLYING : NO_SET_POINT;
}

/* The supervisor drops x and y after half a second without a set point. The craft then holds its last target. */
static void follow(const setpoint_t *setpoint)
{
    static const velocity_t still;
    if (gives_position(setpoint))
        target = setpoint->position;
    target_velocity = gives_position(setpoint) ? setpoint->velocity : still;
}

/* Turn a vector from the world's frame into the body's. The quaternion is used since the Euler pitch is negated. */
static void to_body(const quaternion_t *q, float x, float y, float z, float *body)
{
    const float u = 2 * (y * q->z - z * q->y), v = 2 * (z * q->x - x * q->z), w = 2 * (x * q->y - y * q->x);
    body[0] = x + q->w * u + v * q->z - w * q->y;
    body[1] = y + q->w * v + w * q->x - u * q->z;
    body[2] = z + q->w * w + u * q->y - v * q->x;
}

static void take_readings(const sensorData_t *sensors, const state_t *state)
{
    const quaternion_t *attitude = &state->attitudeQuaternion;
    const point_t *position = &state->position;
    const velocity_t *velocity = &state->velocity;
    const float x = target.x - position->x, y = target.y - position->y, z = target.z - position->z;
    const float shortening = SIGHT / fmaxf(SIGHT, sqrtf(x * x + y * y + z * z));

    to_body(attitude, shortening * x, shortening * y, shortening * z, readings + NETWORK_READING_WAY);
    to_body(attitude, velocity->x - target_velocity.x, velocity->y - target_velocity.y,
            velocity->z - target_velocity.z, readings + NETWORK_READING_VELOCITY);
    to_body(attitude, 0, 0, 1, readings + NETWORK_READING_UP);
    readings[NETWORK_READING_RATES + 0] = RADIANS_PER_DEGREE * sensors->gyro.x;
    readings[NETWORK_READING_RATES + 1] = RADIANS_PER_DEGREE * sensors->gyro.y;
    readings[NETWORK_READING_RATES + 2] = RADIANS_PER_DEGREE * sensors->gyro.z;
}

static void take_over(void)
{
    network_reset(&network);
    ticks_to_step = 0;
    failure = alarms = alarm_reading = 0;
}

static void step(void)
{
    if (network_step(&network, readings, actions) != 0) {
        status = failure = NOT_FINITE;
    } else if (network.alarms) {
        alarms = (uint8_t)network.alarms;
        alarm_reading = (uint8_t)network.alarm_reading;
        if (network.alarm_steps >= NETWORK_LASTING_STEPS)
            status = failure = LASTING_ALARM;
    }
}

/* The firmware also calls this when it switches from another controller to this one. */
void controllerOutOfTreeInit(void)
{
    if (!has_failed())
        status = DISARMED;
}

/* The firmware does not start unless the network repeats its recorded episode on this board. */
bool controllerOutOfTreeTest(void)
{
    return network_selftest() == 0;
}

void controllerOutOfTree(control_t *control, const setpoint_t *setpoint, const sensorData_t *sensors,
                         const state_t *state, const uint32_t tick)
{
    const bool was_flying = status == FLYING;
    status = next_status(setpoint);
    if (status == FLYING) {
        if (!was_flying)
            take_over();
        follow(setpoint);
        /* Counting from the take-over, and not by `tick`, leaves no gap in the thrust of a craft in the air. */
        (void)tick;
        if (ticks_to_step-- == 0) {
            ticks_to_step = TICKS_PER_STEP - 1;
            take_readings(sensors, state);
            step();
        }
    }

    control->controlMode = controlModeForce;
    for (int motor = 0; motor < NETWORK_ACTIONS; motor++) {
        float *speed = &actions[action_of_motor[motor]];
        if (status != FLYING)
            *speed = 0;
        control->normalizedForces[motor] = fminf(1, THRUST_COEFFICIENT * *speed * *speed / THRUST_MAX);
    }
}

LOG_GROUP_START(spikeloop)
LOG_ADD(LOG_UINT8, status, &status)
LOG_ADD(LOG_UINT8, failure, &failure)
LOG_ADD(LOG_UINT8, alarms, &alarms)
LOG_ADD(LOG_UINT8, alarm_reading, &alarm_reading)
$logged_signals
LOG_GROUP_STOP(spikeloop)
