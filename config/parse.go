package config

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/messenger/messenger/internal/units"
)

// The errors here never repeat their input, which may have come from a secret.
// The caller names the flag or the line.

func parseRate(s string) (Rate, error) {
	limit, interval, err := units.ParseRate(s)
	return Rate{Limit: limit, Interval: interval, Burst: 1}, err
}

// ParseShares reads the transports that a worker consumes, each a name or name:weight.
// Once one has a weight, those without get 1.
func ParseShares(words []string) ([]Share, error) {
	shares := make([]Share, len(words))
	for i, word := range words {
		name, weight, weighted := strings.Cut(word, ":")
		shares[i].Transport = strings.TrimSpace(name)
		if !weighted {
			continue
		}
		n, err := units.ParseCount(weight)
		if err != nil || n == 0 {
			return nil, errors.New("a weight is a whole number from 1 up; write it as in high:3")
		}
		shares[i].Weight = n
	}
	fillWeights(shares)
	return shares, nil
}

// String is the form that ParseShares reads.
func (s Share) String() string {
	if s.Weight == 0 {
		return s.Transport
	}
	return s.Transport + ":" + strconv.Itoa(s.Weight)
}

func parseNumber(s string) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return 0, errors.New("not a number; write one such as 2 or 0.5")
	}
	return n, nil
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(s)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("write true or false")
}
