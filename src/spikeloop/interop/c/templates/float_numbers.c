typedef float input, synapse, level;

#define SPIKE 1.0f
#define MOST_READING $most_reading /* A larger one counts as this, so that no membrane can overflow. */

static level leaked(level membrane, level decay)
{
    return decay * membrane;
}

/* Only the fixed-point form saturates. */
#define TOO_LOW(membrane) 0

static level saturated(level membrane)
{
    return membrane;
}
