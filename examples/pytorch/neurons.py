class Distance(Neuron):
    weight = Param(like="inputs", init=uniform(0, 1))

    def forward(self):
        for i in indices(self.inputs):
            self.value -= abs(self.inputs[i] - self.weight[i])
