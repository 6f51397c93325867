#define ${NAME}_WATCHED $watched /* The values for which the guard counts steps. */

typedef struct ${name}_watch {
    float last;$last_core
    unsigned char unchanged, away; /* Steps in a row. */
} ${name}_watch;

