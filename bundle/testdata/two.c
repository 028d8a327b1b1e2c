/* Runs two bundles from several threads at once: two OTHER_WEIGHTS WEIGHTS X INT */

#include "other.h"
#include "tiny_net.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CALLERS = 4, THREADS = 2, VALUES = 20 };

static tiny_net_model first;
static other_model second;
static const float *x;
static const int64_t *indices;

static void *slurp(const char *path) {
    void *content = malloc(1 << 16);
    FILE *file = fopen(path, "rb");
    assert(file && fread(content, 1, 1 << 16, file) > 0);
    fclose(file);
    return content;
}

static void *call(void *result) {
    size_t bytes = tiny_net_workspace_bytes(THREADS) + other_workspace_bytes(THREADS);
    char *workspace = malloc(bytes + 1);
    for (int i = 0; i < 200; i++) {
        assert(tiny_net_run(&first, workspace + 1, bytes, THREADS, x, indices, result) == TINY_NET_OK);
        assert(other_run(&second, workspace, bytes, THREADS, x, indices, (float *)result + VALUES) == OTHER_OK);
    }
    assert(tiny_net_run(&first, workspace, 1, THREADS, x, indices, result) == TINY_NET_BAD_ARGUMENT);
    free(workspace);
    return 0;
}

int main(int argc, char **argv) {
    assert(argc == 5);
    static char work[1 << 18], packed[2][1 << 16];
    assert(other_init(&second, slurp(argv[1]), OTHER_WEIGHTS_BYTES, packed[0], sizeof packed[0], work, sizeof work) == OTHER_OK);
    assert(tiny_net_init(&first, slurp(argv[2]), TINY_NET_WEIGHTS_BYTES, packed[1], sizeof packed[1], work, sizeof work) == TINY_NET_OK);
    x = slurp(argv[3]);
    indices = slurp(argv[4]);
    static float results[CALLERS][2 * VALUES];
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++) pthread_create(&callers[i], 0, call, results[i]);
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], 0);
    for (int i = 1; i < CALLERS; i++) assert(memcmp(results[0], results[i], sizeof results[0]) == 0);
    for (int i = 0; i < 2 * VALUES; i++) printf("%.9g ", results[0][i]);
    return 0;
}
