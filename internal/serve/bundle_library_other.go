//go:build !linux

package serve

import "errors"

func loadFromMemory([]byte) (*library, error) { return nil, errors.ErrUnsupported }
