// Where windows overlap, a compiler would keep one term's loads for later ones, in registers that the sums need.
void forget_loads(void) { __asm__ volatile("" : : : "memory"); }

// The micro-kernel: a tile of rows by vectors is accumulated in registers.
void tile(void) {
    $accumulate;
    if ($depth_blocks == 1 || depth == $depth_blocks - 1) {
        $epilogue;
    } else {
        $spill;
    }
}
