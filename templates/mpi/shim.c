/* MPI's libraries agree on their source interface, but not on the types and
 * values of their handles. Compiled by a library's own mpicc, this file gives
 * any of them one binary interface. Every operation only starts its work, so
 * that the caller decides how to wait. Each returns MPI's status. */
#include <mpi.h>
#include <sched.h>

_Static_assert(sizeof(MPI_Request) <= 8, "a request must fit the caller's word");
_Static_assert(MPI_MAX_ERROR_STRING <= 1024, "a message must fit the caller's buffer");

/* Ranks take their leave apart from all else, since the others may be in any operation. */
static MPI_Comm world, farewell;
static int rank;

static MPI_Datatype type_of(int width) { return width == 8 ? MPI_DOUBLE : width == 4 ? MPI_FLOAT : MPI_BYTE; }

int latte_init(int *own_rank, int *size, int *serialized) {
    int level, status = MPI_Init_thread(0, 0, MPI_THREAD_SERIALIZED, &level);
    if (status != MPI_SUCCESS) return status;
    world = MPI_COMM_WORLD;
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, size);
    *own_rank = rank;
    *serialized = level >= MPI_THREAD_SERIALIZED;
    return MPI_Comm_dup(world, &farewell);
}

/* Only the thread that initialised MPI may finalise it. A library need not check that, and may hang instead. */
int latte_finalize(void) {
    int is_main = 0;
    MPI_Is_thread_main(&is_main);
    return is_main ? MPI_Finalize() : MPI_ERR_OTHER;
}

int latte_abort(void) { return MPI_Abort(world, 1); }

int latte_describe(int status, char *text) {
    int length;
    return MPI_Error_string(status, text, &length);
}

int latte_all_reduce(MPI_Request *request, void *data, int count, int width) {
    return MPI_Iallreduce(MPI_IN_PLACE, data, count, type_of(width), MPI_SUM, world, request);
}

int latte_reduce(MPI_Request *request, void *data, int count, int width) {
    return MPI_Ireduce(rank ? data : MPI_IN_PLACE, rank ? 0 : data, count, type_of(width), MPI_SUM, 0, world, request);
}

int latte_reduce_scatter(MPI_Request *request, const void *data, void *own, const int *counts, int width) {
    return MPI_Ireduce_scatter(data, own, counts, type_of(width), MPI_SUM, world, request);
}

int latte_all_gather(MPI_Request *request, void *data, const int *counts, const int *starts, int width) {
    return MPI_Iallgatherv(MPI_IN_PLACE, 0, type_of(width), data, counts, starts, type_of(width), world, request);
}

int latte_broadcast(MPI_Request *request, void *data, int bytes) {
    return MPI_Ibcast(data, bytes, MPI_BYTE, 0, world, request);
}

int latte_send(MPI_Request *request, const void *data, int count, int width, int to, int tag) {
    return MPI_Isend(data, count, type_of(width), to, tag, world, request);
}

int latte_receive(MPI_Request *request, void *data, int count, int width, int from, int tag) {
    return MPI_Irecv(data, count, type_of(width), from, tag, world, request);
}

int latte_farewell(MPI_Request *request) { return MPI_Ibarrier(farewell, request); }

/* With yield, a request that is not done gives way to any rank that shares this core. */
int latte_test(MPI_Request *request, int *done, int yield) {
    int status = MPI_Test(request, done, MPI_STATUS_IGNORE);
    if (yield && !*done) sched_yield();
    return status;
}
