package caffe

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/latte/latte/internal/compiler/solver"
)

func isSolver(m *textMessage) bool {
	return m.Has("base_lr", "lr_policy", "max_iter", "net", "net_param", "train_net", "train_net_param")
}

// netOf returns the training net that a solver holds or names.
func netOf(m *textMessage) (*textMessage, error) {
	for _, field := range []string{"net_param", "train_net_param"} {
		if m.Has(field) {
			return m.Message(field), m.Err()
		}
	}
	name := cmp.Or(m.String("net"), m.String("train_net"))
	path, found := locate(name, filepath.Dir(m.Path()))
	switch {
	case name == "":
		m.Failf("", "the solver names no net: give the net's file, with this one as its solver")
	case !found:
		m.Failf("net", "cannot find the net %q, from the working folder or beside the solver", name)
	}
	if m.Err() != nil {
		return nil, m.Err()
	}
	net, err := readPrototxt(path)
	if err == nil && isSolver(net) {
		err = fmt.Errorf("%s: is a solver, but %s names it as its net", path, m.Path())
	}
	return net, err
}

// locate finds a file as Caffe does, from the working folder. Since a solver is seldom
// used from where it was written, it then tries ever shorter ends of the path from dir.
func locate(name, dir string) (path string, found bool) {
	const deepest = 16
	candidates := []string{name}
	parts := strings.FieldsFunc(name, func(r rune) bool { return r == '/' || r == '\\' })
	for first := max(0, len(parts)-deepest); first < len(parts); first++ {
		candidates = append(candidates, filepath.Join(dir, filepath.Join(parts[first:]...)))
	}
	for _, path := range candidates {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path, true
		}
	}
	return "", false
}

// idleSolverFields say where the net is, or how Caffe's own program runs, reports and saves.
var idleSolverFields = []string{
	"net", "train_net", "test_net", "test_net_param", "test_iter", "test_interval", "test_compute_loss", "test_initialization",
	"display", "average_loss", "debug_info", "snapshot", "snapshot_prefix", "snapshot_diff", "snapshot_format", "snapshot_after_train",
	"solver_mode", "device_id", "random_seed", "layer_wise_reduce", "weights",
	// Each of these serves only some methods or policies.
	"momentum", "momentum2", "delta", "rms_decay", "gamma", "power", "stepsize", "stepvalue",
}

// solverSection translates a SolverParameter. With none, it gives only the batch of the net's data layers.
func (n *net) solverSection(m *textMessage) (section mapping) {
	batch := 0
	if len(n.inputs) > 0 && (m != nil || n.inputs[0].feeds[train] != nil) {
		batch = max(n.inputs[0].batch, 0)
	}
	if m == nil {
		setUnless(&section, "batch", batch, 0)
		return section
	}
	if m.Has("test_net", "test_net_param") {
		n.note("the solver's separate test net is not read: testing uses the training net")
	}
	// Caffe adds up the gradients of iter_size batches, and clips that sum before it takes their mean.
	parts := m.Int("iter_size", 1)
	if parts < 1 {
		m.Failf("iter_size", "iter_size is %d, but must be at least 1", parts)
	}
	section = methodOf(m)
	setUnless(&section, "weight_decay", m.Float("weight_decay", 0), 0)
	setUnless(&section, "regularization", strings.ToLower(cmp.Or(m.String("regularization_type"), "L2")), "l2")
	if clip := m.Float("clip_gradients", -1); clip > 0 {
		section.set("clip_norm", rounded(clip/float64(parts)))
	}
	setUnless(&section, "batch", batch*parts, 0)
	setUnless(&section, "steps", m.Int("max_iter", 0), 0)
	if policy := policyOf(m); policy != nil {
		section.set("policy", policy)
	}
	m.Ignore(idleSolverFields...)
	if !m.Has("base_lr") && m.Err() == nil {
		m.Ignore("net_param", "train_net_param")
		_ = m.Finish() // A misspelt field is the likelier cause.
		m.Failf("", "the solver has no base_lr")
	}
	checkSolver(m, section)
	return section
}

// methodOf translates the solver's type, with the options that it alone has.
func methodOf(m *textMessage) mapping {
	old := m.Enum("solver_type", "SGD", "SGD", "NESTEROV", "ADAGRAD", "RMSPROP", "ADADELTA", "ADAM")
	method := strings.ToLower(cmp.Or(m.String("type"), old))
	momentum, delta := m.Float("momentum", 0), m.Float("delta", 1e-8)
	section := mapping{{"type", method}, {"lr", m.Float("base_lr", 0)}}
	switch method {
	case "adadelta":
		return append(section, pair{"rho", momentum}, pair{"eps", delta})
	case "adam":
		return append(section, pair{"betas", []float64{momentum, m.Float("momentum2", 0.999)}}, pair{"eps", delta})
	case "adagrad":
		section.set("eps", delta)
	case "rmsprop":
		section = append(section, pair{"alpha", m.Float("rms_decay", 0.99)}, pair{"eps", delta})
	}
	setUnless(&section, "momentum", momentum, 0)
	return section
}

func policyOf(m *textMessage) mapping {
	name := cmp.Or(m.String("lr_policy"), "fixed")
	kind, gamma, power := pair{"type", name}, pair{"gamma", m.Float("gamma", 0)}, pair{"power", m.Float("power", 0)}
	switch name {
	case "fixed":
	case "step", "sigmoid":
		return mapping{kind, gamma, {"every", m.Int("stepsize", 0)}}
	case "multistep":
		if at := m.Ints("stepvalue"); len(at) > 0 {
			return mapping{kind, gamma, {"at", at}}
		}
	case "exp":
		return mapping{kind, gamma}
	case "inv":
		return mapping{kind, gamma, power}
	case "poly":
		return mapping{kind, power}
	default:
		m.Failf("lr_policy", "lr_policy %.60q is unknown: use fixed, step, multistep, exp, inv, poly or sigmoid", name)
	}
	return nil
}

// solverFields gives the field of Caffe's solver that a key of net.yaml's comes from, where their names differ.
var solverFields = map[string]string{
	"lr": "base_lr", "steps": "max_iter", "regularization": "regularization_type", "batch": "iter_size",
	"eps": "delta", "alpha": "rms_decay", "rho": "momentum", "betas": "momentum",
	"policy.gamma": "gamma", "policy.power": "power", "policy.every": "stepsize", "policy.at": "stepvalue",
}

// checkSolver reports a fault of the section in the solver's own file and words.
func checkSolver(m *textMessage, section mapping) {
	var config solver.Config
	err := nodeOf(section, m.Line()).Decode(&config)
	if err == nil {
		err = config.Validate()
	}
	if bad, ok := errors.AsType[*solver.KeyError](err); ok {
		field := cmp.Or(solverFields[bad.Key], bad.Key)
		m.Failf(field, "%s %s", field, bad.Problem)
	} else if err != nil {
		m.Failf("", "%w", err)
	}
}
