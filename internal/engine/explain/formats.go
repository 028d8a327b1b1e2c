package explain

import (
	"fmt"
	"html/template"
	"strings"
	"time"

	"github.com/latte/latte/internal/message"
)

// formats holds the functions of the templates.
var formats = template.FuncMap{
	"count":    func(n int64) string { return message.Scaled(float64(n), "") },
	"bytes":    message.Bytes,
	"shape":    func(shape []int) string { return strings.ReplaceAll(message.Shape(shape), "x", "×") },
	"duration": duration,
	"rate":     rate,
	"number":   number,
	"percent":  func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) },
	"fine":     func(x float64) string { return fmt.Sprintf("%.2f", x) },
	"list":     func(names []string) string { return strings.Join(names, ", ") },
}

// number has about three digits, and no exponent.
func number(x float64) string {
	switch {
	case x >= 100 || x == 0:
		return fmt.Sprintf("%.0f", x)
	case x >= 10:
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.2f", x)
}

func duration(d time.Duration) string {
	switch {
	case d >= time.Second:
		return number(d.Seconds()) + " s"
	case d >= time.Millisecond:
		return number(d.Seconds()*1e3) + " ms"
	}
	return number(d.Seconds()*1e6) + " µs"
}

// rate returns billions of things a second.
func rate(things int64, d time.Duration) float64 { return float64(things) / float64(max(d, 1)) }
