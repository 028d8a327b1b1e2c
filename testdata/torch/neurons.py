class Distance(Neuron):
    weight = Param(like="inputs")

    def forward(self):
        for i in indices(self.inputs):
            self.value -= abs(self.inputs[i] - self.weight[i])
