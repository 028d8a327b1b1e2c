/* AMX, for codegen/c/matrix.go. Each of its registers is set up as 16 rows of 16 words. tmm0 to tmm3 hold a tile's
 * 32 by 32 sums, tmm4 and tmm5 its upper and lower rows of the left operand, and tmm6 and tmm7 its two panels of the right. */

static inline void matrices_begin(void) {
    // Palette 1; from byte 16 on, the bytes in each register's rows; from byte 48 on, their numbers of rows.
    static const uint64_t shapes[8] = {1, 0, 0x0040004000400040, 0x0040004000400040, 0, 0, 0x1010101010101010, 0};
    __asm__ volatile("ldtilecfg (%0)" : : "r"(shapes) : "memory");
}

// While a thread has the registers, each switch of context saves 8 KB more.
static inline void matrices_end(void) { __asm__ volatile("tilerelease" : : : "memory"); }

static inline void matrices_clear(void) {
    __asm__ volatile("tilezero %%tmm0" : : : "memory");
    __asm__ volatile("tilezero %%tmm1" : : : "memory");
    __asm__ volatile("tilezero %%tmm2" : : : "memory");
    __asm__ volatile("tilezero %%tmm3" : : : "memory");
}

// A tile has its lower rows only if it is tall, and its second panel only if it is wide.
static inline void matrices_load(int tall, int wide, const int32_t *left, const int32_t *first, const int32_t *second) {
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm4" : : "r"(left), "r"(64L) : "memory");
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm6" : : "r"(first), "r"(64L) : "memory");
    if (wide) __asm__ volatile("tileloadd (%0,%1,1), %%tmm7" : : "r"(second), "r"(64L) : "memory");
    if (tall) __asm__ volatile("tileloadd (%0,%1,1), %%tmm5" : : "r"(left + 256), "r"(64L) : "memory");
}

// The left operand's bytes are unsigned, and the right's signed.
static inline void matrices_dot_bytes(int tall, int wide) {
    __asm__ volatile("tdpbusd %%tmm6, %%tmm4, %%tmm0" : : : "memory");
    if (wide) __asm__ volatile("tdpbusd %%tmm7, %%tmm4, %%tmm1" : : : "memory");
    if (tall) __asm__ volatile("tdpbusd %%tmm6, %%tmm5, %%tmm2" : : : "memory");
    if (tall && wide) __asm__ volatile("tdpbusd %%tmm7, %%tmm5, %%tmm3" : : : "memory");
}

static inline void matrices_dot_halves(int tall, int wide) {
    __asm__ volatile("tdpbf16ps %%tmm6, %%tmm4, %%tmm0" : : : "memory");
    if (wide) __asm__ volatile("tdpbf16ps %%tmm7, %%tmm4, %%tmm1" : : : "memory");
    if (tall) __asm__ volatile("tdpbf16ps %%tmm6, %%tmm5, %%tmm2" : : : "memory");
    if (tall && wide) __asm__ volatile("tdpbf16ps %%tmm7, %%tmm5, %%tmm3" : : : "memory");
}

static inline void matrices_store(int tall, int wide, void *tile) {
    int32_t *sums = tile;
    __asm__ volatile("tilestored %%tmm0, (%0,%1,1)" : : "r"(sums), "r"(128L) : "memory");
    if (wide) __asm__ volatile("tilestored %%tmm1, (%0,%1,1)" : : "r"(sums + 16), "r"(128L) : "memory");
    if (tall) __asm__ volatile("tilestored %%tmm2, (%0,%1,1)" : : "r"(sums + 512), "r"(128L) : "memory");
    if (tall && wide) __asm__ volatile("tilestored %%tmm3, (%0,%1,1)" : : "r"(sums + 528), "r"(128L) : "memory");
}
