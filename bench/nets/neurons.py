class Weighted(Neuron):
    weight = Param(like="inputs")
    bias = Param()

    def forward(self):
        self.value = self.bias
        for i in indices(self.inputs):
            self.value += self.weight[i] * self.inputs[i]


class Distance(Neuron):
    weight = Param(like="inputs", init=normal(0, 0.1))

    def forward(self):
        for i in indices(self.inputs):
            self.value -= abs(self.inputs[i] - self.weight[i])
