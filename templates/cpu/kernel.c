$tables;

void $name(void *const *args, long first, long last, long step, char *scratch) {
    $description;
    $arguments;
    for (long task = $tasks > 1 ? first : 0; task < ($tasks > 1 ? last : 1); task++) {
        $task;
    }
}
