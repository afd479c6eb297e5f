// Command site is the benchmark's controller-runtime manager, laid out as Kubebuilder teaches.
//
// It is a native program and no guest, so its other files are left out when Go code is vetted for Wasm.
package main
