/* A stand-in for NCCL, whose "device" memory is the host's. As on a stream, a sum happens
 * only when it is waited for. It keeps a log of its calls, and refuses wrong arguments. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

typedef struct { char internal[128]; } ncclUniqueId;
enum { INVALID = 4, SUM = 0, FLOAT32 = 7, MOST = 16 };

static char calls[1024];
static int communicator, queued;
static struct { void *data; int count; } queue[MOST];

#define NOTE(...) snprintf(calls + strlen(calls), sizeof calls - strlen(calls), __VA_ARGS__)

const char *ncclGetErrorString(int status) { return "invalid argument"; }

int ncclGetUniqueId(ncclUniqueId *id) {
    for (int i = 0; i < 128; i++) id->internal[i] = (char)(255 - i);
    return NOTE("id;"), 0;
}

int ncclCommInitRank(void **comm, int size, ncclUniqueId id, int rank) {
    for (int i = 0; i < 128; i++)
        if (id.internal[i] != (char)(255 - i)) return INVALID;
    *comm = &communicator;
    return NOTE("init %d of %d;", rank, size), 0;
}

int ncclAllReduce(const void *from, void *to, size_t count, int type, int op, void *comm, void *stream) {
    if (from != to || type != FLOAT32 || op != SUM || comm != &communicator || queued == MOST) return INVALID;
    queue[queued].data = to;
    queue[queued++].count = (int)count;
    return NOTE("sum %zu on %p;", count, stream), 0;
}

int ncclCommDestroy(void *comm) { return NOTE("destroy;"), comm == &communicator ? 0 : INVALID; }

void stand_in_wait(void) {
    for (int i = 0; i < queued; i++) MPI_Allreduce(MPI_IN_PLACE, queue[i].data, queue[i].count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    queued = 0;
    NOTE("wait;");
}

void stand_in_calls(char *copy) { strcpy(copy, calls); }
