    for (int n = 0; n < $size; n++)
        currents[n] = scaled(currents[n], $synapse_decay) + $bias;
$add_inputs
    for (int n = 0; n < $size; n++) {
        currents[n] = saturated(currents[n]);
        membranes[n] = scaled(membranes[n], $decay) + $inflow;
        spikes[n] = fire(membranes + n, $threshold, $reset);
    }
