class Receive(Neuron):
    def forward(self):
        for e in range(len(self.heads)):
            if self.heads[e] == self.node:
                self.value += self.features[self.tails[e]]


class Curve(Neuron):
    points = Param(shape=[inputs.shape[0], 10])

    def forward(self):
        for i in range(len(self.inputs)):
            place = 8 * self.inputs[i]
            left = floor(place)
            low, high = self.points[i, int(left)], self.points[i, int(left) + 1]
            self.value += low + (high - low) * (place - left)


class Nearby(Neuron):
    def weight(self, j):
        return exp(tanh(sum(self.query[d] * self.keys[j, d] for d in range(len(self.query))) / 8))

    def forward(self):
        span = range(len(self.values))
        self.value = sum(self.weight(j) * self.values[j] for j in span) / sum(self.weight(j) for j in span)
