apiVersion: v2
name: wasmcontroller
description: Runs Kubernetes controllers that are scripts or WebAssembly modules
type: application
version: 0.1.0
appVersion: 0.1.0
