typedef uchar uint8_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long_long_t int64_t;
typedef ulong uint64_t;

$helpers;

// It is a macro since some compilers handle barriers only in the kernel itself.
#define synchronise() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

KERNEL void $name($parameters) {
    $description;
    LOCAL float4 storage[$shared_bytes / 16 + 1];
    LOCAL char *const scratch = (LOCAL char *)storage;
    const long task = get_group_id(0), thread = get_local_id(0);
    $body;
}
