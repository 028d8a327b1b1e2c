//go:build !linux

package bundler

import "errors"

func exchange(_, _ string) error { return errors.ErrUnsupported }
