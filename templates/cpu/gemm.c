// One task of a contraction whose operands are packed, or too deep to stay in cache.
void task(void) {
    const long group = task / ($row_blocks * $column_blocks);
    const long column_block = task / $row_blocks % $column_blocks, row_block = task % $row_blocks;
    const long column_first = column_block * $column_panels / $column_blocks;
    const long column_end = (column_block + 1) * $column_panels / $column_blocks;
    const long row_first = row_block * $row_panels / $row_blocks;
    const long row_end = (row_block + 1) * $row_panels / $row_blocks;
    (void)group;
    for (long depth = 0; depth < $depth_blocks; depth++) {
        // This block of the right operand stays in L2 while the rows stream past it.
        $pack_right;
        for (long row = row_first; row < row_end; row++) {
            $row_panel;
        }
    }
}

// One panel of rows, which stays in L1, against each panel of the block.
void row_panel(void) {
    $pack_left;
    for (long column = column_first; column < column_end; column++) {
        $tile;
    }
}
