// One task of a contraction: a block of rows by a block of columns, in one group.
void task(void) {
    // A thread takes neighbouring tasks, which then share their rows or else their columns.
    const long row_block = $by_rows ? task / ($groups * $column_blocks) : task % $row_blocks;
    const long others = $by_rows ? task % ($groups * $column_blocks) : task / $row_blocks;
    const long group = $groups > 1 ? others / $column_blocks : 0;
    const long column_block = others % $column_blocks;
    const long column_first = column_block * $column_panels / $column_blocks;
    const long column_end = (column_block + 1) * $column_panels / $column_blocks;
    const long row_first = row_block * $row_panels / $row_blocks;
    const long row_end = (row_block + 1) * $row_panels / $row_blocks;
    $tiles;
}

void tiles(void) {
    for (long depth = 0; depth < $depth_blocks; depth++) {
        // This block of the right operand stays in L2 while the rows stream past it.
        $pack_right;
        for (long row = row_first; row < row_end; row++) {
            $row_panel;
        }
    }
}

// The same on a matrix unit, whose sums reach the epilogue through memory.
void matrix_tiles(void) {
    matrices_begin($height, $terms);
    for (long row = row_first; row < row_end; row++) {
        $pack_left;
        for (long column = column_first; column < column_end; column++) {
            matrices_clear();
            $multiply;
            $epilogue;
        }
    }
    matrices_end();
}

// One panel of rows, which stays in L1, against each panel of the block.
void row_panel(void) {
    $pack_left;
    for (long column = column_first; column < column_end; column++) {
        $tile;
    }
}
