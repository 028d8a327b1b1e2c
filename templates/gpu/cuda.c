typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long_long_t int64_t;
typedef unsigned_long_long_t uint64_t;

$helpers;

static inline void synchronise(void) { __syncthreads(); }

static inline void prefetch_line(const void *p) { asm volatile("prefetch.global.L2 [%0];" : : "l"(p)); }

// The launches that need this one may start, though those before it have not ended.
static inline void release_launches(void) { asm volatile("griddepcontrol.launch_dependents;" : : : "memory"); }

// This launch may have started before those that it needs have ended. From here on, so may the next.
static inline void await_launches(void) {
    asm volatile("griddepcontrol.wait;" : : : "memory");
    asm volatile("griddepcontrol.launch_dependents;");
}

KERNEL void $name($parameters) {
    $description;
    extern SHARED char scratch[];
    const long task = blockIdx.x, thread = threadIdx.x;
    $body;
}
