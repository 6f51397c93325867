typedef float input, synapse, level, multiplier;

#define SPIKE 1.0f
#define MOST_READING $most_reading /* A larger one counts as this, so that no membrane can overflow. */

static level scaled(level value, multiplier by)
{
    return by * value;
}

/* Only the fixed-point form saturates. */
#define TOO_LOW(membrane) 0

static level saturated(level membrane)
{
    return membrane;
}
