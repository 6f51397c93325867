#define THRUST_MAX 0.12f
