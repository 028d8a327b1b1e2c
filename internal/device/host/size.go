package host

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// sizeSetting returns the bytes that an environment variable gives, or unset if it is empty.
func sizeSetting(variable string, unset int64) (int64, error) {
	text := os.Getenv(variable)
	if text == "" {
		return unset, nil
	}
	bytes, valid := parseSize(text)
	if !valid {
		return 0, fmt.Errorf("%s is %q: use a size such as 500MB or 2GiB, or unlimited", variable, text)
	}
	return bytes, nil
}

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?$`)

// parseSize refuses a size of 0, which some programs take for no room and others for no limit.
func parseSize(text string) (bytes int64, valid bool) {
	if text = strings.ToLower(strings.TrimSpace(text)); text == "unlimited" {
		return math.MaxInt64, true
	}
	parts := sizePattern.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	size, _ := strconv.ParseFloat(parts[1], 64) // too many digits give infinity
	if prefix := parts[2]; prefix != "" {
		base := map[string]float64{"": 1000, "i": 1024}[parts[3]]
		size *= math.Pow(base, float64(1+strings.Index("kmgt", prefix)))
	}
	return int64(min(size, 1<<62)), size >= 1
}
