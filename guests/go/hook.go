// Package wasmcontroller is for writing a wasmcontroller hook in Go: one plain function over your own types.
//
//	func init() { wasmcontroller.OnSync(sync) }
//
//	func main() {}
//
//	func sync(request wasmcontroller.Request[Website], ctx *wasmcontroller.Context) (wasmcontroller.Response, error)
package wasmcontroller

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"
)

// A Hook is given a parent of type P and what exists, and returns what should exist.
// An error or a panic is retried with backoff, unless the error is or wraps a [Rejection].
type Hook[P any] func(request Request[P], ctx *Context) (Response, error)

// OnSync makes hook the module's sync hook. Call it from init: a module's main never runs.
func OnSync[P any](hook Hook[P]) { hooks["sync"] = hook.call }

// OnFinalize makes hook the module's finalize hook. Call it from init.
func OnFinalize[P any](hook Hook[P]) { hooks["finalize"] = hook.call }

var hooks = map[string]func(request []byte, ctx *Context) ([]byte, error){}

// A Rejection says that the inputs are wrong. A sync is not tried again until one of them changes, and a request to the
// API server is refused.
type Rejection struct{ Message string }

func (r *Rejection) Error() string { return r.Message }

// Reject returns a [Rejection].
func Reject(message string) error { return &Rejection{message} }

func isRejection(err error) bool {
	var rejection *Rejection
	return errors.As(err, &rejection)
}

func (hook Hook[P]) call(document []byte, ctx *Context) ([]byte, error) {
	return invoke(hook, document, ctx)
}

// invoke takes any hook from a request document to a response document.
func invoke[In, Out any](hook func(In, *Context) (Out, error), document []byte, ctx *Context) (_ []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: panic: %v", panicSite(), cause)
		}
	}()
	var request In
	if err := decode(document, &request); err != nil {
		// The same request would fail the same way, so a retry is pointless.
		return nil, Reject("the request does not fit the hook's types: " + err.Error())
	}
	response, err := hook(request, ctx)
	if err != nil {
		return nil, err
	}
	// json.Marshal would copy and check all that a Marshaler returns, which a large response has no memory for.
	if marshaler, ok := any(response).(json.Marshaler); ok {
		return marshaler.MarshalJSON()
	}
	return json.Marshal(response)
}

// panicSite names the line that panicked. Only a deferred function may call it.
func panicSite() string {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		frame, more := frames.Next()
		inRuntime := strings.HasPrefix(frame.Function, "runtime.") || strings.HasPrefix(frame.Function, "internal/")
		if !inRuntime || !more {
			return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		}
	}
}
