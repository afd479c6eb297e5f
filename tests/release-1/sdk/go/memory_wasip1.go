package wasmcontroller

// The host gets memory for its strings from cabi_realloc, which may call no import. Go's collector reads the clock,
// so it is on only while a hook runs, and off while that hook waits for the host.

import (
	"runtime/debug"
	"sync"
	"unsafe"
)

var (
	started bool
	// received holds what the host has allocated, by address, until it is taken.
	received = map[uint32][]byte{}
	// given holds what the host reads after an export returns. An instance serves one call, so it is never emptied.
	given []unsafe.Pointer
	// collectorLock keeps one goroutine from turning the collector on under another's import.
	collectorLock sync.Mutex
)

func init() {
	debug.SetGCPercent(-1)
	started = true
}

func withCollector(run func()) {
	const goDefault = 100
	defer debug.SetGCPercent(debug.SetGCPercent(goDefault))
	run()
}

func withoutCollector(run func()) {
	collectorLock.Lock()
	defer collectorLock.Unlock()
	// This also waits for a collection that is under way.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	run()
}

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)

//go:wasmexport cabi_realloc
func realloc(_ unsafe.Pointer, _, _, size uint32) unsafe.Pointer {
	if !started {
		// The WASI adapter wants its stack before Go has a heap. Whole pages suit any alignment.
		return sbrk(uintptr(size))
	}
	pauseClock(true)
	defer pauseClock(false)
	// The host sends only UTF-8 and bytes, so it never resizes a block or needs it aligned.
	block := make([]byte, size+1)
	pointer := unsafe.Pointer(&block[0])
	received[uint32(uintptr(pointer))] = block
	return pointer
}

// take hands a block that the host filled to the collector's care.
func take(span abiSpan) []byte {
	block := received[span.address]
	delete(received, span.address)
	return block[:span.length]
}

func give(data []byte) abiSpan {
	return abiSpan{keep(unsafe.Pointer(unsafe.SliceData(data))), uint32(len(data))}
}

func keep(pointer unsafe.Pointer) uint32 {
	given = append(given, pointer)
	return uint32(uintptr(pointer))
}
