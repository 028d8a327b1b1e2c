typedef void latte_kernel(void *const *args, long first, long last, long step, char *scratch);

struct latte_launch {
    latte_kernel *kernel;
    const int *args; /* indices of buffers */
    long arg_count, tasks;
    long pieces; /* how many calls the work is worth cutting into */
    /* The loop that starts here, if loop_length is not 0. */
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

