//go:build !linux

package artifact

import "errors"

func loadFromMemory([]byte) (*library, error) { return nil, errors.ErrUnsupported }
