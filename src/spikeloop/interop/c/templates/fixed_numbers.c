/* Each neuron has a unit of its own, in which its largest weight just fits $weight_bits bits. Readings and membranes
 * saturate at limits that leave room for the largest sum that these weights can make, so nothing ever wraps. */
typedef int16_t input;
typedef int${weight_bits}_t synapse;
typedef int${level_bits}_t level;
typedef int32_t multiplier;

#define SPIKE INT32_C($one)
#define MOST_READING $most_reading
#define MOST_MEMBRANE $most_membrane
#define DECAY_BITS $decay_bits

typedef char right_shifts_must_keep_the_sign[(INT64_C(-2) >> 1) == -1 ? 1 : -1];

$products
#define TOO_LOW(membrane) ((membrane) < -MOST_MEMBRANE)

static level saturated(level membrane)
{
    return membrane > MOST_MEMBRANE ? MOST_MEMBRANE : TOO_LOW(membrane) ? -MOST_MEMBRANE : membrane;
}
