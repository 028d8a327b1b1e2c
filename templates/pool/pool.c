/* The interpreter of plans, and the threads that it runs them on.
 *
 * Every thread walks the whole plan by itself. A launch's tasks are cut into
 * one share for each thread, and the launch is over when every share is done,
 * whoever did it. So no thread hands out work, and none waits for a thread
 * that is late: it takes that thread's share instead.
 *
 * The only symbol is the entry point. Define LATTE_RUN to rename it, and
 * LATTE_LINKAGE as static to hide it. Define LATTE_OPENMP to take the threads
 * from OpenMP. Once it has run with threads, this code must not be unloaded. */

#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>
#ifdef LATTE_OPENMP
#include <omp.h>
#endif

#ifndef LATTE_RUN
#define LATTE_RUN latte_run
#endif
#ifndef LATTE_LINKAGE
#define LATTE_LINKAGE
#endif

/* The Go package executor mirrors these three structures. */

typedef void latte_kernel(void *const *args, long first, long last, long step, char *scratch);

struct latte_launch {
    latte_kernel *kernel;
    const int *args; /* indices of buffers */
    long arg_count, tasks;
    long pieces; /* how many calls the work is worth cutting into */
    /* The loop that starts here, if loop_length is not 0. A negative count is the complement of the buffer that holds it. */
    long loop_length, loop_count, loop_reverse, loop_parallel;
};

struct latte_buffer {
    char *base;
    long stride; /* from one thread's copy to the next; 0 if they share it */
};

struct latte_job {
    const struct latte_launch *launches;
    const struct latte_buffer *buffers;
    struct latte_buffer scratch;
    long first, end; /* the launches to run */
    long threads;
    long crowded;   /* there are more threads than cores, so spinning is futile */
    int64_t *times; /* if not null, gains each launch's nanoseconds */
};

enum {
    MAX_THREADS = 256,
    LINE = 128,      /* two cache lines, since some CPUs fetch them in pairs */
    MAX_PIECES = 16, /* in one share */
    PATIENCE = 24,   /* pauses before stealing, which costs locality */
    SPIN_NS = 100000,
    IDLE_NS = 400000, /* before a worker with no job sleeps */
    NAP_NS = 2000000  /* before a thread within a job sleeps between looks */
};

/* A share's state is one word: the epoch, which numbers the parallel launches,
 * then the pieces taken from its front, taken from its back, and finished. */
enum { FINISHED = 0, BACK = 5, FRONT = 10, EPOCH = 15, COUNT_MASK = 31 };

struct flag {
    _Alignas(LINE) _Atomic uint64_t value;
};

static struct {
    /* Threads that wait look only at done, so that a state stays in its owner's cache. */
    struct flag states[MAX_THREADS];
    struct flag done[MAX_THREADS]; /* the last epoch in which each share was finished */
    struct flag ready; /* the epoch that the caller's serial launches have reached */
    struct flag busy;  /* a caller has the threads */
    uint64_t epoch;    /* the last one used */
} team;

static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Denormals are many times slower than other numbers, so a run flushes them to zero. */
#if defined(__x86_64__)
static const uint64_t flush_to_zero = 0x8040;
static uint64_t float_mode(void) { return __builtin_ia32_stmxcsr(); }
static void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
#elif defined(__aarch64__)
static const uint64_t flush_to_zero = 1 << 24;
static uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
static const uint64_t flush_to_zero = 0;
static uint64_t float_mode(void) { return 0; }
static void set_float_mode(uint64_t mode) { (void)mode; }
#endif

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline long least(long a, long b) { return a < b ? a : b; }

/* A wait spins at first, then yields its core, and at last naps. */
struct wait {
    long crowded, looks;
    int64_t since, waited;
};

static void keep_waiting(struct wait *w) {
    if (++w->looks % 32 != 0 && w->waited < SPIN_NS && !w->crowded) {
        relax();
        return;
    }
    int64_t now = nanoseconds();
    if (w->since == 0) w->since = now;
    w->waited = now - w->since;
    if (w->waited > NAP_NS) {
        nanosleep(&(struct timespec){.tv_nsec = 20000}, 0);
    } else if (w->waited > SPIN_NS || w->crowded) {
        sched_yield();
    }
}

/* One thread's way through a job. */
struct walker {
    struct latte_job job;
    long thread;
    uint64_t epoch;
    int after_serial; /* the caller has had work of its own since the last epoch */
    int64_t clock;
};

/* What one epoch cuts into shares: a launch's tasks, or a parallel loop's iterations. */
struct work {
    const struct latte_launch *launch;
    int is_loop;
    long step, tasks;
    long shares, pieces; /* pieces in each share */
};

static void call(const struct walker *w, const struct latte_launch *launch, long first, long last, long step) {
    void *args[launch->arg_count + 1];
    for (long i = 0; i < launch->arg_count; i++) {
        const struct latte_buffer *buffer = &w->job.buffers[launch->args[i]];
        args[i] = buffer->base + w->thread * buffer->stride;
    }
    launch->kernel(args, first, last, step, w->job.scratch.base + w->thread * w->job.scratch.stride);
}

/* Shares the caller's time since the last charge among some launches. */
static inline void charge(struct walker *w, const struct latte_launch *first, long launches) {
    if (!w->job.times || w->thread != 0) return;
    int64_t now = nanoseconds();
    for (long i = 0; i < launches; i++) w->job.times[first + i - w->job.launches] += (now - w->clock) / launches;
    w->clock = now;
}

static void perform(struct walker *w, const struct work *work, long first, long last) {
    if (!work->is_loop) {
        if (first < last) call(w, work->launch, first, last, work->step);
        return;
    }
    for (long step = first; step < last; step++) {
        for (const struct latte_launch *l = work->launch; l < work->launch + work->launch->loop_length; l++) {
            if (l->tasks > 0) call(w, l, 0, l->tasks, step);
            charge(w, l, 1);
        }
    }
}

static inline long count(uint64_t state, int field) { return (long)(state >> field & COUNT_MASK); }

static inline int is_done(const struct walker *w, long share) {
    return atomic_load_explicit(&team.done[share].value, memory_order_acquire) >= w->epoch;
}

/* Takes half of what is left of a share, from the given end, until nothing is left. */
static void drain(struct walker *w, const struct work *work, long share, int end) {
    _Atomic uint64_t *word = &team.states[share].value;
    uint64_t seen = atomic_load_explicit(word, memory_order_relaxed);
    while (seen >> EPOCH <= w->epoch) {
        uint64_t state = seen >> EPOCH == w->epoch ? seen : w->epoch << EPOCH;
        long left = work->pieces - count(state, FRONT) - count(state, BACK), taken = (left + 1) / 2;
        if (left == 0) return;
        if (!atomic_compare_exchange_weak(word, &seen, state + ((uint64_t)taken << end))) continue;
        long piece = share * work->pieces + count(state, FRONT) + (end == FRONT ? 0 : left - taken);
        long all = work->shares * work->pieces;
        perform(w, work, work->tasks * piece / all, work->tasks * (piece + taken) / all);
        seen = atomic_fetch_add(word, (uint64_t)taken) + (uint64_t)taken;
        if (count(seen, FINISHED) == work->pieces) atomic_store_explicit(&team.done[share].value, w->epoch, memory_order_release);
    }
}

static void begin_epoch(struct walker *w) {
    w->epoch++;
    if (!w->after_serial) return;
    w->after_serial = 0;
    if (w->thread == 0) {
        atomic_store_explicit(&team.ready.value, w->epoch, memory_order_release);
        return;
    }
    struct wait wait = {.crowded = w->job.crowded};
    while (atomic_load_explicit(&team.ready.value, memory_order_acquire) < w->epoch) keep_waiting(&wait);
}

/* Does this thread's part of the work, and returns when all of it is done. */
static void cooperate(struct walker *w, struct work *work, long worth) {
    long shares = work->shares = least(w->job.threads, work->tasks);
    work->pieces = worth <= shares ? 1 : least(MAX_PIECES, (least(worth, work->tasks) + shares - 1) / shares);
    begin_epoch(w);
    if (w->thread < shares) drain(w, work, w->thread, FRONT);

    long pending = 0;
    for (long pauses = 0; pending < shares && pauses < PATIENCE;) {
        if (is_done(w, pending)) {
            pending++;
        } else {
            relax();
            pauses++;
        }
    }
    if (pending == shares) return;
    for (long i = 1; i <= shares; i++) drain(w, work, (w->thread + i) % shares, BACK);
    struct wait wait = {.crowded = w->job.crowded};
    for (; pending < shares; pending++) {
        while (!is_done(w, pending)) keep_waiting(&wait);
    }
}

static void run_work(struct walker *w, struct work work) {
    if (work.tasks > 1 && w->job.threads > 1) {
        cooperate(w, &work, work.is_loop ? work.tasks : work.launch->pieces);
    } else {
        if (w->thread == 0) perform(w, &work, 0, work.tasks);
        w->after_serial = 1;
    }
    charge(w, work.launch, work.is_loop ? work.launch->loop_length : 1);
}

static void run_loop(struct walker *w, const struct latte_launch *loop) {
    long steps = loop->loop_count;
    if (steps < 0) {
        if (w->job.threads > 1) begin_epoch(w); /* waits for the launch that counts them */
        steps = (long)*(const int64_t *)(const void *)w->job.buffers[~steps].base;
    }
    if (loop->loop_parallel) {
        run_work(w, (struct work){.launch = loop, .is_loop = 1, .tasks = steps});
        return;
    }
    for (long i = 0; i < steps; i++) {
        long step = loop->loop_reverse ? steps - 1 - i : i;
        for (const struct latte_launch *l = loop; l < loop + loop->loop_length; l++) {
            run_work(w, (struct work){.launch = l, .step = step, .tasks = l->tasks});
        }
    }
}

/* Goes through a job as one of its threads, and returns the last epoch. */
static uint64_t walk(const struct latte_job *job, long thread, uint64_t epoch) {
    struct walker w = {.job = *job, .thread = thread, .epoch = epoch, .clock = job->times ? nanoseconds() : 0};
    uint64_t mode = float_mode();
    set_float_mode(mode | flush_to_zero);
    for (const struct latte_launch *l = w.job.launches + w.job.first; l < w.job.launches + w.job.end;) {
        if (l->loop_length > 0) {
            run_loop(&w, l);
            l += l->loop_length;
        } else {
            run_work(&w, (struct work){.launch = l, .tasks = l->tasks});
            l++;
        }
    }
    set_float_mode(mode);
    return w.epoch;
}

#ifdef LATTE_OPENMP

static void run_together(struct latte_job *job) {
    uint64_t start = team.epoch;
#pragma omp parallel num_threads(job->threads)
    {
        uint64_t last = walk(job, omp_get_thread_num(), start);
        if (omp_get_thread_num() == 0) team.epoch = last;
    }
}

#else

/* The gate is one word: the number of the job, its threads (0 once it is
 * closed to latecomers), and how many workers are inside. */
enum { INSIDE = 0, THREADS = 10, NUMBER = 20, GATE_MASK = 1023 };

static struct {
    _Alignas(LINE) _Atomic uint64_t gate;
    struct latte_job job;
    uint64_t start;
    _Alignas(LINE) _Atomic char asleep[MAX_THREADS];
    long workers;
    pthread_cond_t alarms[MAX_THREADS];
} pool;

static pthread_mutex_t sleep_lock = PTHREAD_MUTEX_INITIALIZER;

static inline int invites(uint64_t gate, long thread, uint64_t last_job) {
    return gate >> NUMBER != last_job && (long)(gate >> THREADS & GATE_MASK) > thread;
}

/* Sleeps until the next job, even one that is over by the time that this thread wakes. */
static void sleep_until_called(long thread, uint64_t last_job) {
    pthread_mutex_lock(&sleep_lock);
    pool.asleep[thread] = 1;
    while (pool.asleep[thread] && !invites(pool.gate, thread, last_job)) {
        pthread_cond_wait(&pool.alarms[thread], &sleep_lock);
    }
    pool.asleep[thread] = 0;
    pthread_mutex_unlock(&sleep_lock);
}

static void *work_forever(void *index) {
    long thread = (long)(intptr_t)index;
    uint64_t last_job = 0;
    for (struct wait wait = {0};;) {
        uint64_t gate = atomic_load_explicit(&pool.gate, memory_order_relaxed);
        if (invites(gate, thread, last_job)) {
            if (!atomic_compare_exchange_weak(&pool.gate, &gate, gate + 1)) continue;
            last_job = gate >> NUMBER;
            wait = (struct wait){.crowded = pool.job.crowded};
            walk(&pool.job, thread, pool.start);
            atomic_fetch_sub(&pool.gate, 1);
        } else if (wait.waited < IDLE_NS) {
            keep_waiting(&wait);
        } else {
            sleep_until_called(thread, last_job);
            wait = (struct wait){.crowded = wait.crowded};
        }
    }
    return 0;
}

/* Starts workers, as far as the system allows. They leave signals to the program's own threads. */
static void hire(long workers) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGILL);
    sigdelset(&blocked, SIGFPE);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 << 20);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    for (pthread_t id; pool.workers < workers; pool.workers++) {
        pthread_cond_init(&pool.alarms[pool.workers + 1], 0);
        if (pthread_create(&id, &attributes, work_forever, (void *)(intptr_t)(pool.workers + 1)) != 0) break;
    }
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, 0);
}

static void wake(long thread) {
    pthread_mutex_lock(&sleep_lock);
    pool.asleep[thread] = 0;
    pthread_mutex_unlock(&sleep_lock);
    pthread_cond_signal(&pool.alarms[thread]);
}

static void run_together(struct latte_job *job) {
    if (pool.workers < job->threads - 1) hire(job->threads - 1);
    job->threads = least(job->threads, pool.workers + 1);
    pool.job = *job;
    pool.start = team.epoch;
    pool.gate = ((pool.gate >> NUMBER) + 1) << NUMBER | (uint64_t)job->threads << THREADS;
    for (long thread = 1; thread < job->threads; thread++) {
        if (pool.asleep[thread]) wake(thread);
    }
    team.epoch = walk(job, 0, team.epoch);

    /* Workers that are inside still read the plan, which the caller may be about to free. */
    atomic_fetch_and(&pool.gate, ~((uint64_t)GATE_MASK << THREADS));
    struct wait wait = {.crowded = job->crowded};
    while (pool.gate >> INSIDE & GATE_MASK) keep_waiting(&wait);
}

#endif

static int has_parallel_work(const struct latte_job *job) {
    for (const struct latte_launch *l = job->launches + job->first; l < job->launches + job->end; l++) {
        if (l->tasks > 1 || l->loop_parallel) return 1;
    }
    return 0;
}

/* Starts the epochs again, long before they overflow their field. */
static void rewind_epochs(void) {
    for (long share = 0; share < MAX_THREADS; share++) team.states[share].value = team.done[share].value = 0;
    team.ready.value = team.epoch = 0;
}

/* Runs a job. Any number of threads may call it: one that finds the pool busy works alone. */
LATTE_LINKAGE void LATTE_RUN(const struct latte_job *request) {
    struct latte_job job = *request;
    job.threads = least(job.threads, MAX_THREADS);
    if (job.threads < 2 || !has_parallel_work(&job) || atomic_exchange(&team.busy.value, 1)) {
        job.threads = 1;
        walk(&job, 0, 0);
        return;
    }
    if (team.epoch >> (63 - EPOCH)) rewind_epochs();
    run_together(&job);
    atomic_store_explicit(&team.busy.value, 0, memory_order_release);
}
