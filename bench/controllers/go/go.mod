module site

go 1.25

require wasmcontroller v0.0.0

replace wasmcontroller => ../../../guests/go
