/* An image is stored row by row, with its channels innermost. `weights` has a row of `filters` for each row,
 * column and channel of the kernel. `padding` counts the zeros before the image. */
typedef struct {
    const synapse *weights;
    int channels, filters;
    struct {
        int inputs, outputs, kernel, stride, padding;
    } rows, columns;
} convolution;

/* Add value number `i` of the image to every neuron whose kernel covers it. */
static void convolve(level *to, const convolution *by, int i, multiplier value)
{
    const int channel = i % by->channels, pixel = i / by->channels;
    const int y = pixel / by->columns.inputs + by->rows.padding, down = by->rows.stride;
    const int x = pixel % by->columns.inputs + by->columns.padding, across = by->columns.stride;
    for (int row = y / down, dy = y % down; row >= 0 && dy < by->rows.kernel; row--, dy += down) {
        for (int column = x / across, dx = x % across; column >= 0 && dx < by->columns.kernel;
             column--, dx += across) {
            const int position = row * by->columns.outputs + column;
            const int tap = (dy * by->columns.kernel + dx) * by->channels + channel;
            if (row < by->rows.outputs && column < by->columns.outputs)
                add_row(to + position * by->filters, by->filters, by->weights + tap * by->filters, value);
        }
    }
}
