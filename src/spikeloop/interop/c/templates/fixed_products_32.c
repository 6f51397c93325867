static level scaled(level value, multiplier by)
{
    return (level)(((int64_t)value * by) >> DECAY_BITS);
}

#define FACTOR_ONE $factor_one

static int64_t as_drive(level membrane, multiplier factor)
{
    return (int64_t)membrane * factor / FACTOR_ONE;
}
