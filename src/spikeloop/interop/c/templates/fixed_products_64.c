/* value * by / 2^DECAY_BITS, in two halves because the product would pass 64 bits. It rounds to the nearest,
 * since a slow leak would add up the bias of rounding down. */
static level scaled(level value, multiplier by)
{
    const int32_t one = INT32_C(1) << DECAY_BITS;
    const int32_t high = (int32_t)(value >> DECAY_BITS), low = (int32_t)(value & (one - 1));
    return (level)high * by + (((level)low * by + one / 2) >> DECAY_BITS);
}

static int64_t as_drive(level membrane, multiplier factor)
{
    return scaled(membrane, factor);
}
