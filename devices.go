package latte

import (
	"context"

	"github.com/latte/latte/internal/engine"
)

// Device is something that a back end can compute on, or else the reason why it has nothing.
type Device struct {
	Backend string `json:"backend"`
	// Index numbers the back end's devices, for [WithDevice].
	Index    int    `json:"index"`
	Name     string `json:"name,omitempty"`
	Compiler string `json:"compiler,omitempty"`
	// Memory is the bytes that are still free.
	Memory int64 `json:"memory,omitempty"`
	// Problem says why the back end is unavailable. It is empty for a device that works.
	Problem string `json:"problem,omitempty"`
}

// Devices lists what each back end finds on this machine.
func Devices(ctx context.Context) (devices []Device) {
	for _, d := range engine.Backends(ctx) {
		devices = append(devices, Device(d))
	}
	return devices
}
