class Distance(Neuron):
    weight = Param(like="inputs")

    def forward(self):
        for i in indices(self.inputs):
            self.value -= abs(self.inputs[i] - self.weight[i])


class State(Neuron):
    rate = Param()

    def forward(self):
        dt = sigmoid(self.dt)
        self.value = exp(-dt * exp(self.rate)) * self.last + dt * self.u * self.b


class Dot(Neuron):
    def forward(self):
        self.value = sum(self.a[i] * self.b[i] for i in indices(self.a))
