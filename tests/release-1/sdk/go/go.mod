module wasmcontroller

go 1.25
