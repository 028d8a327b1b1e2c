// The micro-kernel: a tile of rows by vectors is accumulated in registers.
void tile(void) {
    if ($prefetches && ($depth_blocks == 1 || depth == $depth_blocks - 1)) {
        $prefetch;
    }
    $accumulate;
    if ($depth_blocks == 1 || depth == $depth_blocks - 1) {
        $epilogue;
    } else {
        $spill;
    }
}
