/* The rest of the firmware, as far as an app sees it. crazyflie.py sets these variables. */

#include "controller.h"
#include "estimator.h"
#include "supervisor.h"

int armed, can_fly, estimator;

bool supervisorIsArmed(void) { return armed; }
bool supervisorCanFly(void) { return can_fly; }
StateEstimatorType stateEstimatorGetType(void) { return (StateEstimatorType)estimator; }
