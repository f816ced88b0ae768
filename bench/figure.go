package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

// grouped formats a number that is not negative as 12,345.
func grouped[T int | float64](n T) string {
	digits := strconv.Itoa(int(math.Round(float64(n))))
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func millis(d time.Duration) string {
	if d < 10*time.Millisecond {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return grouped(d.Seconds()*1000) + " ms"
}

// percentile returns the smallest sample that is at least as large as p percent of them.
func percentile[T cmp.Ordered](samples []T, p int) T {
	return slices.Sorted(slices.Values(samples))[max((len(samples)*p+99)/100-1, 0)]
}

func spread(samples []time.Duration) string {
	text := "median " + millis(percentile(samples, 50))
	if len(samples) >= 100 {
		text += ", p99 " + millis(percentile(samples, 99))
	}
	return text + ", worst " + millis(slices.Max(samples))
}

// versus compares a figure with another, which is zero if it could not be measured.
func versus[T float64 | time.Duration](figure, other T, name string) string {
	if other == 0 {
		return ""
	}
	return fmt.Sprintf(" (%.2f times %s)", float64(figure)/float64(other), name)
}
