// A hook that does nothing. Its call costs what every call in Go does.
package main

import wc "wasmcontroller"

func init() { wc.OnSync(sync) }

func main() {}

func sync(wc.Request[struct{}], *wc.Context) (wc.Response, error) { return wc.Response{}, nil }
