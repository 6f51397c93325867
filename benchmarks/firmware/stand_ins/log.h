/* Each log variable becomes a function, which gives its value and does not compile if its type is wrong. */
#pragma once

#include <stdint.h>

#define LOG_UINT8 uint8_t
#define LOG_FLOAT float
#define LOG_GROUP_START(group)
#define LOG_GROUP_STOP(group)
#define LOG_ADD(type, name, address) \
    double logged_##name(void) { const type *value = address; return (double)*value; }
