/* One step of gradient descent with momentum and weight decay. */
void sgd_update(long n, $real weights[restrict n], const $real gradient[restrict n], $real velocity[restrict n],
                $real rate, $real momentum, $real decay) {
    for (long i = 0; i < n; i++) {
        velocity[i] = momentum * velocity[i] + rate * (gradient[i] + decay * weights[i]);
        weights[i] -= velocity[i];
    }
}
