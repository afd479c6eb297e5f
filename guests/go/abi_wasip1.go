package wasmcontroller

// The WIT world in the component model's canonical ABI. `wasmcontroller build` checks these signatures against it.
// They are written out because generated bindings let the collector run where it traps: see memory_wasip1.go.

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unsafe"
)

// Where a variant's case number is the first byte of a word, the rest is padding that the host leaves as it was: zero.
type (
	// string, list<u8> and list<string>
	abiSpan struct{ address, length uint32 }
	// option<string>, failure and lookup-error: a case, and its text
	abiCase struct {
		number uint32
		text   abiSpan
	}
	// result<string, _> holds a span where result<_, failure> holds a case
	abiResult struct {
		failed  uint32
		payload [3]uint32
	}
)

func (r *abiResult) asSpan() *abiSpan { return (*abiSpan)(unsafe.Pointer(&r.payload)) }
func (r *abiResult) asCase() *abiCase { return (*abiCase)(unsafe.Pointer(&r.payload)) }

//go:wasmimport wasmcontroller:controller/host@1.0.0 log
func importLog(level uint32, message string)

//go:wasmimport wasmcontroller:controller/host@1.0.0 now
func importNow() uint64

//go:wasmimport wasmcontroller:controller/host@1.0.0 random-bytes
func importRandomBytes(length uint32, result unsafe.Pointer)

//go:wasmimport wasmcontroller:controller/cluster@1.0.0 get
func importGet(apiVersion, kind, name string, hasNamespace bool, namespace string, result unsafe.Pointer)

//go:wasmimport wasmcontroller:controller/cluster@1.0.0 list
func importList(apiVersion, kind, options string, result unsafe.Pointer)

//go:wasmimport wasmcontroller:controller/http@1.0.0 read
func importRead(endpoint, path, options string, result unsafe.Pointer)

//go:wasmexport wasmcontroller:controller/reconcile@1.0.0#implemented
func exportImplemented() unsafe.Pointer {
	var names []abiSpan
	for _, name := range slices.Sorted(maps.Keys(hooks)) {
		names = append(names, give([]byte(name)))
	}
	list := abiSpan{keep(unsafe.Pointer(unsafe.SliceData(names))), uint32(len(names))}
	keep(unsafe.Pointer(&list))
	return unsafe.Pointer(&list)
}

//go:wasmexport wasmcontroller:controller/reconcile@1.0.0#sync
func exportSync(address, length uint32) unsafe.Pointer {
	return export("sync", abiSpan{address, length})
}

//go:wasmexport wasmcontroller:controller/reconcile@1.0.0#finalize
func exportFinalize(address, length uint32) unsafe.Pointer {
	return export("finalize", abiSpan{address, length})
}

//go:wasmexport wasmcontroller:controller/dispatch@1.0.0#call
func exportCall(nameAddress, nameLength, address, length uint32) unsafe.Pointer {
	return export(string(take(abiSpan{nameAddress, nameLength})), abiSpan{address, length})
}

func export(name string, request abiSpan) unsafe.Pointer {
	var response []byte
	var err error
	if hook := hooks[name]; hook != nil {
		withCollector(func() { response, err = hook(take(request), &Context{componentHost{}}) })
	} else {
		err = fmt.Errorf("the module has no %s hook", name)
	}
	result := new(abiResult)
	keep(unsafe.Pointer(result))
	if err == nil {
		*result.asSpan() = give(bytes.ToValidUTF8(response, []byte("\uFFFD")))
		return unsafe.Pointer(result)
	}
	result.failed = 1
	result.asCase().text = give([]byte(valid(err.Error())))
	if isRejection(err) {
		result.asCase().number = 1
	}
	return unsafe.Pointer(result)
}

type componentHost struct{}

func (componentHost) log(level Level, message string) { importLog(uint32(level), valid(message)) }

func (componentHost) now() time.Time { return time.UnixMilli(int64(importNow())).UTC() }

func (componentHost) randomBytes(length uint32) []byte {
	var result abiSpan
	withoutCollector(func() { importRandomBytes(length, unsafe.Pointer(&result)) })
	return take(result)
}

func (componentHost) get(apiVersion, kind, name, namespace string) ([]byte, error) {
	var result abiResult
	withoutCollector(func() {
		importGet(valid(apiVersion), valid(kind), valid(name), namespace != "", valid(namespace), unsafe.Pointer(&result))
	})
	if result.failed != 0 {
		return nil, lookupError(result.asCase())
	}
	if found := result.asCase(); found.number != 0 {
		return take(found.text), nil
	}
	return nil, nil
}

func (componentHost) list(apiVersion, kind, options string) ([]byte, error) {
	var result abiResult
	withoutCollector(func() { importList(valid(apiVersion), valid(kind), valid(options), unsafe.Pointer(&result)) })
	if result.failed != 0 {
		return nil, lookupError(result.asCase())
	}
	return take(*result.asSpan()), nil
}

func (componentHost) read(endpoint, path, options string) ([]byte, error) {
	var result abiResult
	withoutCollector(func() { importRead(valid(endpoint), valid(path), valid(options), unsafe.Pointer(&result)) })
	if result.failed != 0 {
		return nil, lookupError(result.asCase())
	}
	return take(*result.asSpan()), nil
}

func lookupError(cause *abiCase) error {
	return fmt.Errorf("%w: %s", []error{ErrUndeclared, ErrInvalid}[cause.number], take(cause.text))
}

// valid repairs text that is not UTF-8, on which the host would trap.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
