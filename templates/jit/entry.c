/* The way in from Go, which passes every argument as one of these. */
typedef union {
    void *pointer;
    double real_value;
    int64_t integer;
} latte_word;

void latte_entry(const latte_word *latte_args) {
    $call;
}
