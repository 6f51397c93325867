    for (int n = 0; n < $size; n++)
        membranes[n] = scaled(membranes[n], $decay) + $bias;
$add_inputs
    for (int n = 0; n < $size; n++)
        outputs[n] = membranes[n] > 0 ? membranes[n] : 0;
