#define AWAY_STEPS $away_steps /* So long outside its steady range, a value is out of range. */

/* Whether `steps`, with this one, has reached `most`. It counts no further. */
static int has_reached(unsigned char *steps, int most)
{
    return *steps >= most || ++*steps >= most;
}
