typedef $T vector __attribute__((vector_size($vector_bytes)));

/* Runs independent chains of multiply-adds in registers. With factors of one, each lane ends as its count of them. */
void peak($T result[1], $T factor, long rounds) {
    vector sums[$chains];
    for (int c = 0; c < $chains; c++) sums[c] = (vector){0} + result[0] * c;
    vector by = (vector){0} + factor;
    for (long r = 0; r < rounds; r++) {
#pragma GCC unroll 32
        for (int c = 0; c < $chains; c++) sums[c] = sums[c] * by + by;
    }
    double total = 0;
    for (int c = 0; c < $chains; c++) {
        for (unsigned lane = 0; lane < sizeof(vector) / sizeof($T); lane++) total += sums[c][lane];
    }
    result[0] = total;
}
