/* AMX, for codegen/c/matrix.go. tmm0 to tmm3 hold a tile's sums, tmm4 and tmm5 its upper and lower blocks of the
 * left operand, and tmm6 and tmm7 its two of the right. */

static inline void matrices_begin(uint64_t height, uint64_t terms) {
    // Palette 1; from byte 16 on, the bytes in each register's rows; from byte 48 on, their numbers of rows.
    const uint64_t shapes[8] = {1, 0, 0x0040004000400040, 0x0040004000000000 + 0x00010001 * 4 * terms, 0, 0, 0x010101010101 * height + (0x0101 * terms << 48), 0};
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

// A tile has its lower blocks only if it is tall, and its right ones only if it is wide. A block that passes leaves the others in L1.
static inline void matrices_load_left(int tall, int wide, int passes, const int32_t *upper, const int32_t *lower, long stride) {
    if (passes) {
        __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm4" : : "r"(upper), "r"(stride) : "memory");
        if (tall) __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm5" : : "r"(lower), "r"(stride) : "memory");
    } else {
        __asm__ volatile("tileloadd (%0,%1,1), %%tmm4" : : "r"(upper), "r"(stride) : "memory");
        if (tall) __asm__ volatile("tileloadd (%0,%1,1), %%tmm5" : : "r"(lower), "r"(stride) : "memory");
    }
}

static inline void matrices_load_right(int tall, int wide, int passes, const int32_t *first, const int32_t *second, long stride) {
    if (passes) {
        __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm6" : : "r"(first), "r"(stride) : "memory");
        if (wide) __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm7" : : "r"(second), "r"(stride) : "memory");
    } else {
        __asm__ volatile("tileloadd (%0,%1,1), %%tmm6" : : "r"(first), "r"(stride) : "memory");
        if (wide) __asm__ volatile("tileloadd (%0,%1,1), %%tmm7" : : "r"(second), "r"(stride) : "memory");
    }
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

static inline void matrices_store(int tall, int wide, void *upper, void *lower) {
    char *right_of_upper = (char *)upper + 64, *right_of_lower = (char *)lower + 64;
    __asm__ volatile("tilestored %%tmm0, (%0,%1,1)" : : "r"(upper), "r"(128L) : "memory");
    if (wide) __asm__ volatile("tilestored %%tmm1, (%0,%1,1)" : : "r"(right_of_upper), "r"(128L) : "memory");
    if (tall) __asm__ volatile("tilestored %%tmm2, (%0,%1,1)" : : "r"(lower), "r"(128L) : "memory");
    if (tall && wide) __asm__ volatile("tilestored %%tmm3, (%0,%1,1)" : : "r"(right_of_lower), "r"(128L) : "memory");
}

// Only with a flag would the builtin ask for a line to write to.
static inline void claim_line(const void *line, int to_write) {
    if (to_write) {
        __asm__ volatile("prefetchw (%0)" : : "r"(line));
    } else {
        __builtin_prefetch(line, 0, 2);
    }
}
