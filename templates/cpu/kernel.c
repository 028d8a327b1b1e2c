$tables;

void $name(void *const *args, long first, long last, long step, char *scratch) {
    $description;
    $arguments;
    for (long task = $first; task < $last; task++) {
        $task;
    }
}
