package main

import (
	"errors"
	"slices"
	"testing"
	"time"

	wc "wasmcontroller"
)

func TestWithTheFakeHost(t *testing.T) {
	secret := wc.Object{"apiVersion": "v1", "kind": "Secret", "metadata": wc.Object{"name": "near", "namespace": "shop"}}
	host := &wc.FakeHost{Objects: []any{secret}, Namespace: "shop", Now: time.UnixMilli(5), Seed: 1}
	request := wc.Request[wc.Object]{
		Parent:   wc.Object{"spec": wc.Object{}},
		Children: map[string]map[string]wc.Object{"ConfigMap.v1": {"a": {"kind": "ConfigMap"}}},
		Config:   wc.Object{"greeting": "abc"},
	}
	status := must(sync(request, host.Context())).Status.(wc.Object)
	if !slices.Equal(status["found"].([]bool), []bool{true, false, false}) || status["hasChild"] != true || status["now"] != int64(5) {
		t.Errorf("got the status %v", status)
	}
	if !slices.Contains(host.Logs, wc.LogLine{Level: wc.Level(wc.Warn), Message: "at warn"}) {
		t.Errorf("got the logs %v", host.Logs)
	}

	request.Parent["spec"] = wc.Object{"mode": "reject"}
	var rejection *wc.Rejection
	if _, err := sync(request, host.Context()); !errors.As(err, &rejection) || rejection.Message != "told to reject" {
		t.Errorf("got the error %v", err)
	}
}
