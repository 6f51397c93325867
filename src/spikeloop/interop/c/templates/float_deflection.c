static input deflection(const ${name}_state *state, int action)
{
    return logistic(drive_of(state, action), 2) - 1;
}

