    for (int n = 0; n < $size; n++)
        membranes[n] = scaled(membranes[n], $decay) + $bias;
$add_inputs
    for (int n = 0; n < $size; n++) {
        const int fires = membranes[n] >= $threshold + rises[n];
        membranes[n] = saturated(fires ? $reset : membranes[n]);
        rises[n] = saturated(scaled(rises[n], $adaptation_decay) + (fires ? $adaptation : 0));
        spikes[n] = fires != 0;
    }
