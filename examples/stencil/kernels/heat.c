/* One step of the heat equation on a plate whose edges keep their temperature. */
void heat($T next[restrict $rows][$columns], const $T now[restrict $rows][$columns], $T rate) {
    for (long y = 1; y < $rows - 1; y++) {
        for (long x = 1; x < $columns - 1; x++) {
            $T around = now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1];
            next[y][x] = now[y][x] + rate * (around - 4 * now[y][x]);
        }
    }
}
