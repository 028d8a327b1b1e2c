// The micro-kernel: a tile of rows by vectors is accumulated in registers.
void tile(void) {
    $accumulate;
    if ($depth_blocks == 1 || depth == $depth_blocks - 1) {
        $epilogue;
    } else {
        $spill;
    }
}
