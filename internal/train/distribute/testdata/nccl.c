/* A stand-in for NCCL, whose "device" memory is the host's. As on a stream, a transfer happens
 * only when it is waited for. It keeps a log of its calls, and refuses wrong arguments. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

typedef struct { char internal[128]; } ncclUniqueId;
enum { INVALID = 4, SUM = 0, FLOAT32 = 7, MOST = 16, EVERYONE = -1 };

static char calls[1024];
static int communicator, own_rank, grouped, queued;
static struct transfer { int sums; const void *from; void *to; int count, root; } queue[MOST];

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
    own_rank = rank;
    return NOTE("init %d of %d;", rank, size), 0;
}

int ncclGroupStart(void) { return NOTE("("), grouped++ ? INVALID : 0; }

int ncclGroupEnd(void) { return NOTE(")"), --grouped ? INVALID : 0; }

static int enqueue(struct transfer t, int type, void *comm, void *stream) {
    if (t.sums && t.from != t.to || type != FLOAT32 || comm != &communicator || stream != (void *)0x51 || queued == MOST) return INVALID;
    queue[queued++] = t;
    return 0;
}

int ncclAllReduce(const void *from, void *to, size_t count, int type, int op, void *comm, void *stream) {
    NOTE("sum %zu;", count);
    return op == SUM ? enqueue((struct transfer){1, from, to, count, EVERYONE}, type, comm, stream) : INVALID;
}

int ncclReduce(const void *from, void *to, size_t count, int type, int op, int root, void *comm, void *stream) {
    NOTE("sum %zu to %d;", count, root);
    return op == SUM ? enqueue((struct transfer){1, from, to, count, root}, type, comm, stream) : INVALID;
}

int ncclBroadcast(const void *from, void *to, size_t count, int type, int root, void *comm, void *stream) {
    NOTE("copy %zu from %d;", count, root);
    return enqueue((struct transfer){0, from, to, count, root}, type, comm, stream);
}

int ncclCommDestroy(void *comm) { return NOTE("destroy;"), comm == &communicator ? 0 : INVALID; }

void stand_in_wait(void) {
    for (struct transfer *t = queue; t < queue + queued; t++) {
        if (!t->sums) {
            if (t->root == own_rank) memmove(t->to, t->from, t->count * sizeof(float));
            MPI_Bcast(t->to, t->count, MPI_FLOAT, t->root, MPI_COMM_WORLD);
        } else if (t->root == EVERYONE) {
            MPI_Allreduce(MPI_IN_PLACE, t->to, t->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        } else {
            MPI_Reduce(t->root == own_rank ? MPI_IN_PLACE : t->from, t->to, t->count, MPI_FLOAT, MPI_SUM, t->root, MPI_COMM_WORLD);
        }
    }
    queued = 0;
    NOTE("wait;");
}

/* Gives the calls since it was last called. */
void stand_in_calls(char *copy) {
    strcpy(copy, calls);
    calls[0] = 0;
}
