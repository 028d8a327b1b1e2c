/* Transposes a square matrix in tiles, which $rows and $columns must divide it into. */
void transpose(float out[restrict $n][$n], const float in[restrict $n][$n]) {
    for (long top = 0; top < $n; top += $rows) {
        for (long left = 0; left < $n; left += $columns) {
            if ($read_in_order) {
                for (long i = top; i < top + $rows; i++)
                    for (long j = left; j < left + $columns; j++) out[j][i] = in[i][j];
            } else {
                for (long j = left; j < left + $columns; j++)
                    for (long i = top; i < top + $rows; i++) out[j][i] = in[i][j];
            }
        }
    }
}
