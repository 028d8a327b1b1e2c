/* Interleaves the first few planes, and zeros for the rest. Unrolled, the
 * lanes become vector loads along the planes and shuffles. */
static inline __attribute__((always_inline)) void interleave($real *restrict to, const $real *restrict from, long planes) {
    for (long pixel = 0; pixel < $pixels; pixel++) {
#pragma GCC unroll 16
        for (long lane = 0; lane < $block; lane++) {
            to[pixel * $block + lane] = lane < planes ? from[lane * $pixels + pixel] : 0;
        }
    }
}

/* Turns NCHW into NCHW[block]c, with the last block's spare channels zero. */
void reorder_4d_5d($real blocked[restrict $batch][($channels + $block - 1) / $block][$pixels][$block],
                   const $real plain[restrict $batch][$channels][$pixels]) {
    for (long n = 0; n < $batch; n++) {
        for (long b = 0; b < $channels / $block; b++) {
            interleave(($real *)blocked[n][b], (const $real *)&plain[n][b * $block], $block);
        }
        if ($channels % $block != 0) {
            long b = $channels / $block;
            interleave(($real *)blocked[n][b], (const $real *)&plain[n][b * $block], $channels % $block);
        }
    }
}
