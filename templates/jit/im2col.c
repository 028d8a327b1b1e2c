/* Returns how many outputs of a row read to the left of the given input column. */
static inline long outputs_before(long column) {
    long outputs = column <= 0 ? 0 : (column + $stride_w - 1) / $stride_w;
    return outputs < $out_w ? outputs : $out_w;
}

/* Unfolds the windows of an image into columns, so that a convolution is a matrix product. */
void im2col($real columns[restrict $channels][$kernel_h][$kernel_w][$out_h][$out_w],
            const $real image[restrict $channels][$height][$width]) {
    for (long c = 0; c < $channels; c++) {
        for (long ky = 0; ky < $kernel_h; ky++) {
            /* Unrolling makes the bounds constants, so the copies are whole vectors with no tests. */
#pragma GCC unroll 7
            for (long kx = 0; kx < $kernel_w; kx++) {
                long shift = kx * $dilation_w - $pad_w;
                long first = outputs_before(-shift), end = outputs_before($width - shift);
                for (long y = 0; y < $out_h; y++) {
                    $real *row = columns[c][ky][kx][y];
                    long source = y * $stride_h + ky * $dilation_h - $pad_h;
                    if (source < 0 || source >= $height) {
                        for (long x = 0; x < $out_w; x++) row[x] = 0;
                        continue;
                    }
                    for (long x = 0; x < first; x++) row[x] = 0;
                    for (long x = first; x < end; x++) row[x] = image[c][source][x * $stride_w + shift];
                    for (long x = end; x < $out_w; x++) row[x] = 0;
                }
            }
        }
    }
}
