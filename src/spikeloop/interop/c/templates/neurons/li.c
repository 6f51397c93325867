    for (int n = 0; n < $size; n++)
        membranes[n] = scaled(membranes[n], $decay) + $bias;
$add_inputs
    for (int n = 0; n < $size; n++)
        ${output}membranes[n] = saturated(membranes[n]);
