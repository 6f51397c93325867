#pragma once

typedef enum { StateEstimatorTypeComplementary = 1, StateEstimatorTypeKalman } StateEstimatorType;

StateEstimatorType stateEstimatorGetType(void);
