/* Returns 1 if the membrane has reached its threshold, and then sets it to `reset`. */
static inline unsigned char fire(level *membrane, level threshold, level reset)
{
    if (*membrane >= threshold) {
        *membrane = saturated(reset);
        return 1;
    }
    if (TOO_LOW(*membrane))
        *membrane = saturated(*membrane);
    return 0;
}
