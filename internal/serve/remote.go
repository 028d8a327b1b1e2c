package serve

import "github.com/latte/latte/internal/plan"

// Instance returns what the session runs on, for a device's own ways of binding.
func (s *Session) Instance() plan.Instance { return s.instance }

// Hold keeps the inputs and outputs on the device from now on; see plan.Remote. It does nothing on a CPU.
func (s *Session) Hold() {
	if remote, is := s.instance.(plan.Remote); is {
		remote.Hold(true)
	}
}

// Ahead has runs on a device call next for the following inputs, and copy them meanwhile;
// see plan.Remote. With nil they stop. A CPU never calls it.
func (s *Session) Ahead(next func() [][]byte) { s.next = next }

// Run executes launches, with no checks.
func (s *Session) Run(launches plan.Range) error {
	if s.next != nil {
		if remote, is := s.instance.(plan.Remote); is {
			return remote.RunAhead(launches, s.next)
		}
	}
	return s.instance.Run(launches)
}
