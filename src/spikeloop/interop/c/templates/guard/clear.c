    for (int i = 0; i < ${NAME}_WATCHED; i++) {
        static const ${name}_watch cleared = {0};
        state->watches[i] = cleared;
    }
