/* Each neuron has a unit of its own, in which its largest weight is 127. Readings and membranes saturate
 * at limits that leave room for the largest sum that these weights can make, so nothing ever wraps. */
typedef int16_t input;
typedef int8_t synapse;
typedef int32_t level;

#define SPIKE INT32_C($one)
#define MOST_READING $most_reading
#define MOST_MEMBRANE $most_membrane
#define DECAY_BITS $decay_bits

typedef char right_shifts_must_keep_the_sign[(INT64_C(-2) >> 1) == -1 ? 1 : -1];

static level leaked(level membrane, level decay)
{
    return (level)(((int64_t)membrane * decay) >> DECAY_BITS);
}

#define TOO_LOW(membrane) ((membrane) < -MOST_MEMBRANE)

static level saturated(level membrane)
{
    return membrane > MOST_MEMBRANE ? MOST_MEMBRANE : TOO_LOW(membrane) ? -MOST_MEMBRANE : membrane;
}
