package formula

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
)

// unit is defined exactly: a value in it is (value + offset) * size in the base unit of its measure.
type unit struct{ measure, size, offset string }

var units = func() map[string]unit {
	all := map[string]unit{
		"K": {measure: "temperature", size: "1"},
		"C": {measure: "temperature", size: "1", offset: "273.15"},
		"F": {measure: "temperature", size: "5/9", offset: "459.67"},
	}
	for measure, sizes := range map[string]map[string]string{
		"length": {"mm": "0.001", "cm": "0.01", "m": "1", "km": "1000", "in": "0.0254", "ft": "0.3048", "yd": "0.9144", "mi": "1609.344"},
		"mass":   {"mg": "0.001", "g": "1", "kg": "1000", "t": "1e6", "jin": "500", "oz": "28.349523125", "lb": "453.59237"},
		"area":   {"m2": "1", "ha": "1e4", "km2": "1e6", "mu": "2000/3", "ft2": "0.09290304", "acre": "4046.8564224"},
		"volume": {"ml": "0.001", "l": "1", "m3": "1000"},
		"time":   {"ms": "0.001", "s": "1", "min": "60", "h": "3600", "d": "86400"},
		"data":   {"B": "1", "kB": "1e3", "MB": "1e6", "GB": "1e9", "KiB": "1024", "MiB": "1048576", "GiB": "1073741824"},
		"money":  {"fen": "0.01", "jiao": "0.1", "yuan": "1"},
	} {
		for name, size := range sizes {
			all[name] = unit{measure: measure, size: size}
		}
	}
	return all
}()

func unitConversion(names []string) (body, error) {
	from, to := units[names[0]], units[names[1]]
	if from.measure == "" || to.measure == "" {
		return nil, fmt.Errorf("does not know that unit; the units are %s", strings.Join(slices.Sorted(maps.Keys(units)), ", "))
	}
	if from.measure != to.measure {
		return nil, fmt.Errorf("cannot turn %s into %s; name two units of one measure", from.measure, to.measure)
	}
	exact := func(text string) *big.Rat {
		r, _ := new(big.Rat).SetString(cmp.Or(text, "0"))
		return r
	}
	fromOffset, toOffset := exact(from.offset), exact(to.offset)
	factor := new(big.Rat).Quo(exact(from.size), exact(to.size))
	return func(a []string) (string, error) {
		d, err := parseNumber(a[0])
		if err != nil {
			return "", err
		}
		r := d.Rat()
		r.Add(r, fromOffset)
		r.Mul(r, factor)
		r.Sub(r, toOffset)
		return formatNumber(quotient(r)), nil
	}, nil
}
