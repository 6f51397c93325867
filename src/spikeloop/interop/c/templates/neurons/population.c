    for (int n = 0; n < $size; n++) {
        const multiplier value = limited($value);
        const level current = $gain * value + $bias;
        /* Beyond 12 the Gaussian adds nothing, and expf would soon underflow. */
        membranes[n] += fabsf(current) < 12 ? expf(-0.5f * current * current) : 0;
        spikes[n] = fire(membranes + n, 1, membranes[n] - 1);
    }
