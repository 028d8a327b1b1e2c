/* The micro-kernels of codegen/c/multiplier.go. Each adds to every lane of a sum the four products of the bytes in that
 * lane of a and b. Those of b are signed, and those of a only where the name says so. */

typedef int16_t shorts_t __attribute__((vector_size($lanes * 4)));
typedef uint16_t unsigned_shorts_t __attribute__((vector_size($lanes * 4)));

// x86's vpmaddubsw adds neighbouring products in 16 bits, and saturates: it is for products that are known to be small.
static inline vi32_t pairs_avx2(vi32_t a, vi32_t b) {
    vi32_t pairs;
    __asm__("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(a), "v"(b));
    return pairs;
}

// Left to itself, a compiler would regroup a run of these, and keep all its terms live.
static inline vi32_t add_pairs(vi32_t pairs, vi32_t more) {
    __asm__("vpaddw %1, %0, %0" : "+v"(pairs) : "v"(more));
    return pairs;
}

static inline vi32_t add_halves_avx2(vi32_t sum, vi32_t a, vi32_t b) {
    vi32_t products;
    __asm__("vpmaddwd %2, %1, %0" : "=v"(products) : "v"(a), "v"(b));
    __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(products));
    return sum;
}

static inline vi32_t widen_avx2(vi32_t sum, vi32_t pairs) { return add_halves_avx2(sum, pairs, splat_i32(0x10001)); }

// Any bytes: the even ones and the odd ones are widened apart. A tile widens each operand once.
static inline vi32_t dot_avx2(vi32_t sum, vi32_t a, vi32_t b) {
    sum = add_halves_avx2(sum, (vi32_t)((unsigned_shorts_t)a & 0xff), (vi32_t)((shorts_t)((unsigned_shorts_t)b << 8) >> 8));
    return add_halves_avx2(sum, (vi32_t)((unsigned_shorts_t)a >> 8), (vi32_t)((shorts_t)b >> 8));
}

static inline vi32_t dot_avx512_vnni(vi32_t sum, vi32_t a, vi32_t b) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

// Here each lane of a and b holds two bfloat16.
static inline vf32_t dot_avx512_bf16(vf32_t sum, vi32_t a, vi32_t b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

// Without the prefix an assembler picks AVX-512's encoding.
static inline vi32_t dot_avx_vnni(vi32_t sum, vi32_t a, vi32_t b) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

// Arm's usdot and sdot are spelt as numbers, which every assembler takes with no flag. The symbol .Lv3 is that of register v3.
static inline vi32_t dot_i8mm(vi32_t sum, vi32_t a, vi32_t b) {
    __asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n.set .Lv\\n, \\n\n.endr\n.inst 0x4e809c00 | (.L%2 << 16) | (.L%1 << 5) | .L%0" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

static inline vi32_t dot_signed_neon(vi32_t sum, vi32_t a, vi32_t b) {
    __asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n.set .Lv\\n, \\n\n.endr\n.inst 0x4e809400 | (.L%2 << 16) | (.L%1 << 5) | .L%0" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

static inline vi32_t add_halves(vi32_t sum, shorts_t products) {
    return sum + ((vi32_t)((vu32_t)products << 16) >> 16) + ((vi32_t)products >> 16);
}

// One product fits 16 bits.
static inline vi32_t dot_portable(vi32_t sum, vi32_t a, vi32_t b) {
    sum = add_halves(sum, (shorts_t)((unsigned_shorts_t)a & 0xff) * ((shorts_t)((unsigned_shorts_t)b << 8) >> 8));
    return add_halves(sum, (shorts_t)((unsigned_shorts_t)a >> 8) * ((shorts_t)b >> 8));
}
