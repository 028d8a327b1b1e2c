class State(Neuron):
    """One number of a selective state: the input decides how fast it forgets, and what it takes in."""

    rate = Param(init=uniform(-3, 0))

    def forward(self):
        dt = sigmoid(self.dt)
        self.value = exp(-dt * exp(self.rate)) * self.last + dt * self.u * self.b


class Dot(Neuron):
    def forward(self):
        self.value = sum(a * b for a, b in zip(self.a, self.b))
