"""Checks the packages that torch_test.go has built from this folder's nets against their twins in PyTorch."""

import copy
import pickle
import shutil
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import distance
import mixed
import noisy
import selective
import torch
import torch.nn.functional as F
from driver import Driver
from torch.testing import assert_close

DEVICE = sys.argv.pop(1)


def distance_twin(w, x):
    return -(x[:, None] - w["match.weight"]).abs().sum(2)


def selective_twin(w, u, dt, b, c):
    h, ys, dt = 0, [], dt.sigmoid()
    for step, fed, b_now, c_now in zip(*(x.unbind(1) for x in (dt, dt * u, b, c))):
        h = (-step[..., None] * w["h.rate"].exp()).exp() * h + fed[..., None] * b_now[:, None]
        ys.append((h * c_now[:, None]).sum(2))
    return torch.stack(ys, 1)


def mixed_twin(w, ids, training):
    x, states = w["float.weight"][ids], [torch.zeros(len(ids), 4, device=ids.device)]
    for now in x.unbind(1):
        fed = F.linear(now, w["train.weight_ih"], w["train.bias_ih"])
        states.append((fed + F.linear(states[-1], w["train.weight_hh"], w["train.bias_hh"])).tanh())
    statistics = w["norm.running_mean"], w["norm.running_var"]
    return F.batch_norm(torch.cat(states[1:], 1), *statistics, w["norm.weight"], w["norm.bias"], training), x


def random(*shape):
    return torch.randn(shape, device=DEVICE, requires_grad=True)


class Case(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def agree(self, net, twin, *inputs):
        own = net.state_dict(keep_vars=True)
        copies = {name: w.detach().clone().requires_grad_(w.requires_grad) for name, w in own.items()}
        got, want = net(*inputs), twin(copies, *inputs)
        assert_close(got, want, rtol=1e-4, atol=1e-4)
        assert_close(own, copies)
        got, want = (r if isinstance(r, tuple) else (r,) for r in (got, want))
        seeds = [torch.randn_like(r) for r in want]
        gradients = [
            torch.autograd.grad(results, [t for t in (*inputs, *weights.values()) if t.requires_grad], seeds)
            for results, weights in ((got, own), (want, copies))
        ]
        assert_close(*gradients, rtol=1e-4, atol=1e-4)


class Module(Case):
    def test_any_batch(self):
        net = distance.Net().to(DEVICE)
        for batch in (4, 1, 3, 14):
            self.agree(net, distance_twin, random(batch, 19))
        self.agree(net, distance_twin, random(4, 19).detach())
        self.agree(net, distance_twin, random(19, 4).T)
        self.agree(net.requires_grad_(False), distance_twin, random(5, 19)[1:])
        self.assertEqual(net(random(0, 19)).shape, (0, 33))

    def test_selective_scan(self):
        inputs = random(2, 12, 8), random(2, 12, 8), random(2, 12, 4), random(2, 12, 4)
        self.agree(selective.Net().to(DEVICE), selective_twin, *inputs)

    def test_saved_memory_is_used_again_only_when_free(self):
        cpu = distance._open(torch.device("cpu"))
        first = cpu.allocate(1 << 21)
        address, view = first.data_ptr(), first[1:]
        del first
        second = cpu.allocate(1 << 21)
        del view
        self.assertNotEqual(second.data_ptr(), address)
        self.assertEqual(cpu.allocate(1 << 21).data_ptr(), address)

    def test_twice_before_backward_and_backward_twice(self):
        net, ids = mixed.Net().to(DEVICE), torch.randint(7, (2, 3, 5), device=DEVICE)
        copies = {name: w.clone() for name, w in net.state_dict().items()}
        weight, twin = net.get_parameter("norm.weight"), copies["norm.weight"].requires_grad_()
        got = (net(ids[0])[0] * net(ids[1])[0]).sum()
        want = (mixed_twin(copies, ids[0], True)[0] * mixed_twin(copies, ids[1], True)[0]).sum()
        want.backward()
        got.backward(retain_graph=True)
        first = [p.grad.clone() for p in net.parameters()]
        got.backward()
        assert_close(weight.grad, 2 * twin.grad, rtol=1e-4, atol=1e-4)
        assert_close([p.grad for p in net.parameters()], [2 * g for g in first], rtol=0, atol=0)

    def test_in_a_model_under_an_optimiser(self):
        class Twin(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.match = torch.nn.Linear(19, 33, bias=False)

            def forward(self, x):
                return distance_twin(dict(self.named_parameters()), x)

        own, twin = (
            torch.nn.Sequential(torch.nn.Linear(5, 19), middle, torch.nn.Linear(33, 1)).to(DEVICE)
            for middle in (distance.Net(), Twin())
        )
        own.load_state_dict(twin.state_dict())
        own, x = pickle.loads(pickle.dumps(copy.deepcopy(own))), random(4, 5)
        for model in (own, twin):
            solver = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
            for _ in range(3):
                solver.zero_grad()
                (model(x) * model(2 * x)).mean().backward()
                solver.step()
        assert_close(own.state_dict(), twin.state_dict())
        for mode in (torch.no_grad, torch.inference_mode):
            with mode():
                self.assertFalse(own(x).requires_grad)
                assert_close(own(x), twin(x), rtol=1e-4, atol=1e-4)

    def test_modes_and_statistics(self):
        net, ids = mixed.Net().to(DEVICE), torch.randint(7, (5, 5), device=DEVICE)
        self.assertEqual(len(list(net.buffers())), 3)
        self.agree(net, lambda w, ids: mixed_twin(w, ids, True), ids[:3])
        with self.assertRaisesRegex(ValueError, "only batches of 3 in training.*--batch 5"):
            net(ids)
        self.agree(net.eval(), lambda w, ids: mixed_twin(w, ids, False), ids)

    def test_dropout_follows_the_seed(self):
        net, x = noisy.Net(), torch.ones(2, 64, device=DEVICE, requires_grad=True)
        first = net(x)
        first.sum().backward()
        assert_close(x.grad, first)
        self.assertEqual(first.unique().tolist(), [0, 2])
        self.assertFalse(first[0].equal(first[1]) or first.equal(net(x)))
        torch.manual_seed(0)
        assert_close(net(x), first)
        assert_close(net.eval()(x), x)

    def test_threads(self):
        net, x = distance.Net().to(DEVICE), random(64, 4, 19)
        with ThreadPoolExecutor(4) as pool:
            assert_close(list(pool.map(net, x)), [net(part) for part in x], rtol=0, atol=0)

    def test_mistakes(self):
        net, x = distance.Net().to(DEVICE), random(4, 19)
        for error, text, call in (
            (TypeError, r"takes the inputs \(x\), but was given 2", lambda: net(x, x)),
            (TypeError, "'x' must be a dense tensor", lambda: net(x.tolist())),
            (TypeError, "'x' must be a dense tensor", lambda: net(x.to_sparse())),
            (TypeError, "'x' is torch.float64, but must be torch.float32", lambda: net(x.double())),
            (TypeError, "'match.weight' is torch.float16", lambda: distance.Net().to(DEVICE).half()(x)),
            (ValueError, r"\[4, 18\], but must have \[4, 19\]", lambda: net(x[:, 1:])),
            (ValueError, r"\[\], but must have \[batch, 19\]", lambda: net(x[0, 0])),
            (RuntimeError, "but input 'x' is on meta", lambda: net(x.to("meta"))),
            (RuntimeError, "no code for tensors on meta", lambda: distance.Net().to("meta")(x.to("meta"))),
            (IndexError, "7 is out of range", lambda: mixed.Net().to(DEVICE)(torch.full((3, 5), 7, device=DEVICE))),
        ):
            with self.subTest(text), self.assertRaisesRegex(error, text):
                call()
        (slope,) = torch.autograd.grad(net(x).sum(), x, create_graph=True)
        with self.assertRaisesRegex(RuntimeError, "no second derivatives"):
            (slope * x).sum().backward()
        y = net(x)
        with torch.no_grad():
            net.match.weight += 1
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
            y.sum().backward()

    def test_a_library_that_was_cut_short(self):
        with tempfile.TemporaryDirectory() as folder, mock.patch.object(sys, "path", [folder, *sys.path]):
            shutil.copytree(Path(distance.__file__).parent, Path(folder, "cut"))
            for library in Path(folder).glob("cut/lib/*"):
                library.write_bytes(library.read_bytes()[:5000])
            with self.assertRaisesRegex(RuntimeError, "is damaged"):
                __import__("cut").Net()(torch.zeros(4, 19))


class CardWithoutACard(Case):
    """Runs the code for CUDA on the CPU's tensors, with a driver that checks how it is called."""

    def card(self, package, target, kernels):
        driver = Driver(target, kernels)
        self.enterContext(mock.patch.object(package._cuda, "_load_driver", return_value=driver))
        self.enterContext(mock.patch.object(torch.cuda, "get_device_capability", return_value=(9, 0)))
        self.enterContext(mock.patch.object(torch.cuda, "is_current_stream_capturing", return_value=False))
        self.enterContext(mock.patch.object(torch.cuda, "current_stream", return_value=driver.stream))
        card = package._cuda.Card(torch.device("cpu"), [target])
        self.enterContext(mock.patch.object(package, "_open", return_value=card))
        self.enterContext(mock.patch.object(package, "_load", package._load.__wrapped__))
        return driver

    def test_launches_of_the_cpus_kernels_give_the_gradients(self):
        cpu = mixed._open(torch.device("cpu"))
        self.enterContext(mock.patch.object(mixed._cuda, "read", return_value=b""))
        self.card(mixed, cpu.target | {"name": "sm_90"}, cpu.library)
        self.agree(mixed.Net(), lambda w, ids: mixed_twin(w, ids, True), torch.randint(7, (4, 5))[1:])

    def test_cubins_are_loaded_and_launched(self):
        import on_card

        driver = self.card(on_card, on_card.NET["targets"][0], None)
        on_card.Net()(random(5, 19)[1:]).sum().backward()
        self.assertGreaterEqual(driver.launches, 2)
        driver.status = 701
        with self.assertRaisesRegex(RuntimeError, r"launching \w+: it failed \(CUDA error 701\)"):
            on_card.Net()(random(4, 19))
        self.assertEqual(driver.contexts, [])


if __name__ == "__main__":
    unittest.main()
