"""Neurons whose compiled values must equal Python's own. Each has the axis o of 5, and the fields x, long, grid and own."""

import math

SOBEL = ((1, 0, -1), (2, 0, -2), (1, 0, -1))
SCALE = 2 * 0.25


def clip(v, low=-0.5, high=0.5):
    if v < low:
        return low
    elif v > high:
        return high
    return v


def nested_returns(a, b):
    if a > 0:
        if b > 0:
            return a * b
        c = a - b
    elif b > 0:
        return b
    else:
        c = a + b
    return c * c


def first_above(values, limit):
    for i in range(len(values)):
        if values[i] > limit:
            return i
    return -1


def order(a, b):
    if a < b:
        return a, b
    return b, a


class Division(Neuron):
    def forward(self):
        n = int(self.own * 9)
        self.value = n // 2 + 10 * (n % 3) + 100 * (n // -4) + 1000 * (n % -4) + 7 / 2 + -7 // 2


class IndexDivision(Neuron):
    def forward(self):
        n = self.o - 3
        self.value = n // 2 + 10 * (n % 3) + 100 * (n // -2) + 1000 * (n % -3) + 7 // (self.o + 1) + self.o / 2


class FloatDivision(Neuron):
    def forward(self):
        self.value = self.own % 0.3 + self.own // 0.3 + 10 * (self.own % -0.7) + 1 // 0.1


class Powers(Neuron):
    def forward(self):
        self.value = 2**self.o + 2**-self.o + self.own**2 + abs(self.own) ** 1.5 + -(2**2) + 2**70 / 2**69 + self.x[2**1]


class Logic(Neuron):
    def forward(self):
        a, b = self.own, self.x[0]
        self.value = (a > 0 and b) + 10 * (self.o or b) + 100 * (not a > b) + (True + True) + ((a > 0) & (b > 0))
        self.value += 7 * (a > 0 or b > 0 and a < -0.5) - (a > 0)


class Chains(Neuron):
    def forward(self):
        self.value = (-0.5 < self.own <= 0.5) + 2 * (0 < self.o < 4 != self.o + 2) + 4 * (self.o in (1, 4))
        self.value += 8 * ((self.o > 1) == (self.own > 0)) + 16 * (self.o >= 2) + 32 * ((1 < self.o) < 1)


class Functions(Neuron):
    def forward(self):
        a = self.own
        self.value = sqrt(a * a + 1) + exp(a) + log(2 + a) + log1p(a * a) + tanh(a) + sigmoid(a) + sin(a) + cos(a) + erf(a)
        self.value += floor(3 * a) + int(3 * a) + float(self.o) + min(a, inf) + max(a, 0, self.x[1]) + round(2.5) + pi


class Helpers(Neuron):
    def forward(self):
        low, high = order(self.own, self.x[2])
        self.value = clip(self.own) + clip(self.x[0], high=0.1) + nested_returns(self.own, self.x[3]) + 3 * low - high


class Methods(Neuron):
    gain = 3

    def add(self, v):
        if v < -0.5:
            return
        self.value += self.gain * v

    def forward(self):
        for v in self.long:
            self.add(v * self.own)


class Derived(Methods):
    gain = SCALE


class EarlyExit(Neuron):
    def forward(self):
        self.value = self.own
        if self.own > 0:
            return
        self.value *= self.x[1]


class Accumulators(Neuron):
    def forward(self):
        total, product, top, bottom, count = 0, 1, -inf, self.own, 0
        for i in indices(self.long):
            v = self.long[i]
            total = v * self.own + total - 1
            product *= 1 + v / 4
            top = max(top, v)
            bottom = min(v, bottom)
            if v > self.own:
                count += 1
            else:
                total -= v
        self.value = total + product + top + 3 * bottom + count


class NestedLoops(Neuron):
    def forward(self):
        for r in range(self.grid.shape[0]):
            if r == self.o:
                continue
            row = 0.0
            for c in range(len(self.grid[r])):
                self.value += self.grid[r][c] * self.own
                row += self.grid[r, c]
            self.value += tanh(row)


class Table(Neuron):
    def forward(self):
        for r, c in indices(self.grid):
            if c < 3:
                self.value += SOBEL[r][c] * self.grid[r, c] * SOBEL[-1][self.o % 3 - 3]


class Ranges(Neuron):
    def forward(self):
        for i in range(self.o + 1):
            self.value += self.long[i]
        for i in range(19, self.o, -3):
            self.value += i * self.long[i]
        for i in range(max(0, self.o - 1), min(5, self.o + 2)):
            self.value += self.x[i]
        for i in range(0):
            self.value = 1
        for i in range(4):
            for j in range(i):
                self.value += self.x[i] * self.x[j]
        self.value += i


class Counter(Neuron):
    def forward(self):
        k = 0
        for r in range(3):
            for c in range(4):
                self.value += self.long[k] * self.grid[r, c]
                k += 1
        self.value += k


class Horner(Neuron):
    def forward(self):
        for v in self.x:
            self.value = self.value * self.own + v


class Recurrence(Neuron):
    def forward(self):
        a, b = 0, self.x[0]
        for v in self.long:
            a, b = b, tanh(a * self.own + v)
        self.value = a + 2 * b


class CarriedTuple(Neuron):
    def forward(self):
        state = (0, (self.own, 1))
        for i in range(100):
            state = (state[1][0], (tanh(state[0] + self.long[i % 20]), -state[1][1]))
        self.value = state[0] * state[1][1]


class RecurrenceWithSums(Neuron):
    def forward(self):
        h = 0.1
        for v in self.long:
            pull = 0
            for w in self.x:
                pull += sin(w * h + self.own)
            h = 0.1 * pull + v
        self.value = h


class RecurrenceInSum(Neuron):
    def forward(self):
        for w in self.x:
            h = w
            for v in self.long:
                h = 0.5 * h * self.own + v
            self.value += h


class NestedRecurrences(Neuron):
    def forward(self):
        h = self.own
        for u in self.long:
            for v in self.long:
                h = 0.5 * h + u * v
            h *= 0.9
        self.value = h


class ArgMax(Neuron):
    def forward(self):
        best, where = -inf, 0
        for i, v in enumerate(self.long):
            if v * self.own > best:
                best, where = v * self.own, i
        self.value = where + best + self.long[where]


class Records(Neuron):
    def forward(self):
        low, high = self.own, -1
        for i, v in enumerate(self.long):
            u = nan if i == self.o else v
            if u > high:
                high = u
            if low >= u:
                low = u
        self.value = low + 2 * high


class Search(Neuron):
    def forward(self):
        for v in self.long:
            if v > 0.6 + self.own:
                break
            self.value += v
        for v in self.x:
            for w in self.x:
                if w > v:
                    break
                self.value += w
        self.value += first_above(self.long, self.own + 0.5) + first_above(self.x, 0)


class FirstIteration(Neuron):
    def forward(self):
        for i in range(5):
            if i == 0:
                pair = (self.x[i], self.own)
            pair = (pair[1], pair[0] + self.x[i])
        self.value = pair[0] * pair[1]


class SetOnOnePath(Neuron):
    def forward(self):
        if self.own > 0:
            root = sqrt(self.own)
        if self.own > 0:
            self.value = root


class Generators(Neuron):
    def forward(self):
        v = 2
        self.value = sum(v * w for v, w in zip(self.x, reversed(self.long))) + max(self.long) + min([v * self.own for v in self.x])
        self.value += sum(v for row in self.grid for v in row if v > self.own) + any(v > 0.9 for v in self.long) + all(v < 2 for v in self.x)
        self.value += v + sum(sum(u * w for u in self.x) for w in self.x)


class Gather(Neuron):
    def forward(self):
        at = 2 + 1.9 * self.own
        self.value = self.x[floor(at)] * (1 - at % 1) + self.x[floor(at) + 1] * (at % 1)


class Lists(Neuron):
    def forward(self):
        k = 7
        hidden = [tanh(v * k + self.own) for k, v in enumerate(self.x) if k != 2]
        pairs = [(a, b) for a in range(3) for b in range(a)]
        self.value = hidden[self.o % 4] * hidden[-1] + k
        for a, b in pairs:
            self.value += hidden[a] * self.x[b]


class Math(Neuron):
    def forward(self):
        self.value = max(float("-inf"), math.exp(self.own)) * math.pi


class RangesOverFloats(Neuron):
    def forward(self):
        for i in range(int(4 * sigmoid(3 * self.own)) + 1):
            self.value += self.x[i]
        for i in range(int(min(max(self.own * 9, 0), 5)), int(abs(self.x[0]) * 50) % 20):
            self.value += self.long[i]


class ListsComeFirst(Neuron):
    def bump(self, v):
        self.value += v
        return self.value

    def forward(self):
        later = sum(v * self.value for v in [self.bump(w) for w in self.x])
        earlier = sum(self.bump(v) for v in [self.value * k for k in range(3)])
        self.value = later + earlier
