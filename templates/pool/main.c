/* Runs a plan's setup, and then its launches from FIRST up to END:
 *
 *     program FOLDER THREADS FIRST END
 *
 * Buffer N is read from the file FOLDER/N, and written back if it is an output
 * or a parameter. Each buffer is allocated by itself, so that AddressSanitizer
 * sees any access outside it. */

#define LATTE_LINKAGE static
#include "pool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

$prototypes;

struct storage {
    long bytes;
    int per_thread, read, written;
};

static const struct storage storage[] = $storage;
static const struct latte_launch launches[] = $launches;
static struct latte_buffer buffers[$buffer_count + 1];

static void fail(const char *what) {
    perror(what);
    exit(1);
}

/* The memory is all ones, which is NaN in every floating-point type. */
static struct latte_buffer allocate(long bytes, long copies) {
    long stride = copies > 1 ? (bytes + 63) / 64 * 64 : 0;
    size_t size = (size_t)(stride * (copies - 1) + bytes);
    void *memory = 0;
    if (posix_memalign(&memory, 64, size) != 0) fail("allocating a buffer");
    memset(memory, 0xff, size);
    return (struct latte_buffer){memory, stride};
}

/* A buffer that is read takes the size of its file, which for an input with limits is less than its bound. */
static void transfer(const char *folder, long buffer, int writing) {
    char path[4096];
    snprintf(path, sizeof(path), "%s/%ld", folder, buffer);
    FILE *file = fopen(path, writing ? "wb" : "rb");
    if (!file) fail(path);
    size_t bytes = (size_t)storage[buffer].bytes;
    if (!writing) {
        if (fseek(file, 0, SEEK_END) != 0) fail(path);
        bytes = (size_t)ftell(file);
        rewind(file);
        buffers[buffer] = allocate((long)bytes, 1);
    }
    size_t moved = writing ? fwrite(buffers[buffer].base, 1, bytes, file) : fread(buffers[buffer].base, 1, bytes, file);
    if (fclose(file) != 0 || moved != bytes) fail(path);
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fprintf(stderr, "usage: %s FOLDER THREADS FIRST END\n", argv[0]);
        return 2;
    }
    long threads = atol(argv[2]);
    for (long i = 0; i < $buffer_count; i++) {
        if (storage[i].read) {
            transfer(argv[1], i, 0);
        } else {
            buffers[i] = allocate(storage[i].bytes, storage[i].per_thread ? threads : 1);
        }
    }
    struct latte_job job = {launches, buffers, allocate($scratch, threads), 0, $setup, threads, 1, 0};
    latte_run(&job);
    job.first = atol(argv[3]);
    job.end = atol(argv[4]);
    latte_run(&job);
    for (long i = 0; i < $buffer_count; i++) {
        if (storage[i].written) transfer(argv[1], i, 1);
        free(buffers[i].base);
    }
    free(job.scratch.base);
    return 0;
}
