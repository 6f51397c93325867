    if (!all_finite(readings))
        return ${NAME}_NOT_FINITE;
