/* What a direct convolution adds to gemm.c and tile.c. A row of its tile is a
 * pixel, read in place from channels-last or channel-blocked data: for each tap
 * of the window, a row's pointer leads to its pixel's channels, or to zeros. */

void skip_padding(void) {
    if (!$any_inside) continue;
}

// Where windows overlap, a compiler would keep one tap's loads for later ones, in registers that the sums need.
void forget_loads(void) { __asm__ volatile("" : : : "memory"); }
