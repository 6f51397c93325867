/* Stands in for the Crazyflie firmware's header. It has only the names that an app needs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct { float x, y, z; } vector_t;
typedef vector_t point_t, velocity_t;
typedef struct { float x, y, z, w; } quaternion_t;
typedef enum { modeDisable, modeAbs, modeVelocity } stab_mode_t;

typedef struct {
    point_t position;
    velocity_t velocity;
    struct { stab_mode_t x, y, z, roll; } mode;
} setpoint_t;

typedef struct { vector_t gyro; } sensorData_t;

typedef struct {
    struct { float roll, pitch, yaw; } attitude;
    quaternion_t attitudeQuaternion;
    point_t position;
    velocity_t velocity;
} state_t;

typedef struct {
    float normalizedForces[4];
    enum { controlModeLegacy, controlModeForceTorque, controlModeForce } controlMode;
} control_t;

void controllerOutOfTreeInit(void);
bool controllerOutOfTreeTest(void);
void controllerOutOfTree(control_t *, const setpoint_t *, const sensorData_t *, const state_t *, uint32_t tick);
