static void add_four_spikes(level *to, int size, const synapse *const rows[4])
{
    const synapse *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
    for (int i = 0; i < size; i++)
        to[i] += SPIKE * (a[i] + b[i] + c[i] + d[i]);
}

/* `weights` has a row of `size` for each of `count` neurons. Only the rows of those that fired are read. */
static void add_spikes(level *to, int size, const synapse *weights, const unsigned char *from, int count)
{
    const synapse *rows[4];
    int waiting = 0;
    /* With a spike at the end, the search for the next one needs no other stop. */
    while (count && !from[count - 1])
        count--;
    for (const unsigned char *next = from; next != from + count; next++) {
        while (!*next)
            next++;
        rows[waiting] = weights + (next - from) * size;
        if (++waiting == 4) {
            add_four_spikes(to, size, rows);
            waiting = 0;
        }
    }
    if (waiting >= 2) {
        const synapse *a = rows[--waiting], *b = rows[--waiting];
        for (int i = 0; i < size; i++)
            to[i] += SPIKE * (a[i] + b[i]);
    }
    if (waiting)
        add_row(to, size, rows[0], SPIKE);
}
