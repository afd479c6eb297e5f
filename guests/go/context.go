package wasmcontroller

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// host is the contract's imports, which a unit test replaces.
type host interface {
	log(level Level, message string)
	now() time.Time
	randomBytes(length uint32) []byte
	// get returns nil for an object that does not exist.
	get(apiVersion, kind, name, namespace string) ([]byte, error)
	list(apiVersion, kind, options string) ([]byte, error)
	read(endpoint, path, options string) ([]byte, error)
}

// A Context is what a hook can reach outside its request. [FakeHost] makes one for unit tests.
type Context struct{ host host }

// A Level says how much a log line matters.
type Level uint8

// The levels, in the contract's order.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Logf adds a line to the host's log.
func (ctx *Context) Logf(level Level, format string, args ...any) {
	ctx.host.log(min(level, Error), fmt.Sprintf(format, args...))
}

// Now returns the time, which is constant during a call.
func (ctx *Context) Now() time.Time { return ctx.host.now() }

// RandomBytes returns secure random bytes, different in each call.
func (ctx *Context) RandomBytes(length uint32) []byte { return ctx.host.randomBytes(length) }

// The error of a refused lookup, or of a refused read of an endpoint, wraps one of these.
var (
	// ErrUndeclared means that the rule does not grant the kind, the namespace, the endpoint or the method.
	ErrUndeclared = errors.New("undeclared lookup")
	// ErrInvalid means that an argument, such as a name, a selector or a path, is malformed.
	ErrInvalid = errors.New("invalid lookup")
)

// Get looks up one object as a T, and returns nil if it does not exist. An empty namespace is the parent's.
// The parent is synced again when the answer changes.
func Get[T any](ctx *Context, apiVersion, kind, name, namespace string) (*T, error) {
	document, err := ctx.host.get(apiVersion, kind, name, namespace)
	if document == nil {
		return nil, err
	}
	object := new(T)
	if err := decode(document, object); err != nil {
		return nil, fmt.Errorf("%s %s: %w", kind, name, err)
	}
	return object, nil
}

// ListOptions narrows or widens a [List]. The zero value is every object in the parent's namespace.
type ListOptions struct {
	// LabelSelector is text such as "app=dns", or a selector with matchLabels and matchExpressions.
	LabelSelector any `json:"labelSelector,omitzero"`
	// Namespace is another namespace, or "*" for all.
	Namespace string `json:"namespace,omitzero"`
}

// List looks up objects, sorted by namespace and name. The parent is synced again when the answer changes.
func List[T any](ctx *Context, apiVersion, kind string, options ListOptions) ([]T, error) {
	encoded, err := json.Marshal(options)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	document, err := ctx.host.list(apiVersion, kind, string(encoded))
	if err != nil {
		return nil, err
	}
	var objects []T
	if err := decode(document, &objects); err != nil {
		return nil, fmt.Errorf("the list of %s: %w", kind, err)
	}
	return objects, nil
}
