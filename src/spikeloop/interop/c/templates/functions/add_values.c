/* Rows are added four at a time, which saves three of every four loads and stores of a membrane. */
static void add_four_values(level *to, int size, const synapse *const rows[4], const multiplier values[4])
{
    const synapse *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
    const multiplier w = values[0], x = values[1], y = values[2], z = values[3];
    for (int i = 0; i < size; i++)
        to[i] += (level)w * a[i] + (level)x * b[i] + (level)y * c[i] + (level)z * d[i];
}

/* `weights` has a row of `size` for each of `count` inputs. Only the rows of those that are not 0 are read. */
static void add_values(level *to, int size, const synapse *weights, const input *from, int count)
{
    const synapse *rows[4] = {weights, weights, weights, weights};
    multiplier values[4];
    int waiting = 0;
    for (int i = 0; i < count; i++) {
        if (from[i] == 0)
            continue;
        rows[waiting] = weights + i * size;
        values[waiting] = limited(from[i]);
        if (++waiting == 4) {
            add_four_values(to, size, rows, values);
            waiting = 0;
        }
    }
    if (waiting == 1) {
        add_row(to, size, rows[0], values[0]);
    } else if (waiting) {
        while (waiting < 4)
            values[waiting++] = 0;
        add_four_values(to, size, rows, values);
    }
}
