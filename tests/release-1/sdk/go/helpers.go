package wasmcontroller

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// FindChild returns the observed child as a T, or nil. kind is "Deployment" or "Deployment.apps/v1".
func FindChild[T, P any](request Request[P], kind, name string) (*T, error) {
	for _, key := range slices.Sorted(maps.Keys(request.Children)) {
		bare, _, _ := strings.Cut(key, ".")
		if object, exists := request.Children[key][name]; exists && (kind == key || kind == bare) {
			child := new(T)
			if err := convert(object, child); err != nil {
				return nil, fmt.Errorf("%s %s: %w", kind, name, err)
			}
			return child, nil
		}
	}
	return nil, nil
}

// Condition returns the entry of the object's status.conditions that has this type, or nil. The object may be nil.
func Condition(object any, conditionType string) Object {
	var typed struct{ Status struct{ Conditions []any } }
	if convert(object, &typed) != nil {
		return nil
	}
	for _, entry := range typed.Status.Conditions {
		if entry, _ := entry.(Object); entry["type"] == conditionType {
			return entry
		}
	}
	return nil
}

// SHA256 returns the digest in lower-case hex.
func SHA256(text string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
}
