    const int within = within_limits(readings);
    if (!within && !all_finite(readings))
        return ${NAME}_NOT_FINITE;
    readings = guarded(state, readings, within);
