typedef float vf32_t __attribute__((vector_size($lanes * 4)));
typedef double vf64_t __attribute__((vector_size($lanes * 8)));
typedef int32_t vi32_t __attribute__((vector_size($lanes * 4)));
typedef uint32_t vu32_t __attribute__((vector_size($lanes * 4)));
typedef int64_t vi64_t __attribute__((vector_size($lanes * 8)));
typedef uint16_t vu16_t __attribute__((vector_size($lanes * 2)));
typedef uint8_t vu8_t __attribute__((vector_size($lanes)));
