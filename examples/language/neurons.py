class Gated(Neuron):
    """One number of a state: the gate decides how much of it the input replaces."""

    def forward(self):
        keep = sigmoid(self.gate)
        self.value = keep * self.last + (1 - keep) * self.input
