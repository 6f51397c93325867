    for (int n = 0; n < $size; n++) {
        const multiplier value = limited($value);
        const level held = scaled(membranes[n], $decay);
        const level change = $gain * value + $bias - held;
        membranes[n] = change >= 1 ? held + 1 : change <= -1 ? held - 1 : held;
        spikes[n] = change >= 1;
    }
