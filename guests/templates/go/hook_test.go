package main

import (
	"testing"

	wc "wasmcontroller"
)

func TestTheDeploymentFollowsTheSpec(t *testing.T) {
	var request wc.Request[parent]
	request.Parent.Metadata.Name = "sample"
	request.Parent.Spec.Replicas = 3

	response, err := sync(request, new(wc.FakeHost).Context())
	if err != nil {
		t.Fatal(err)
	}
	if spec := response.Children[0].(wc.Object)["spec"].(wc.Object); spec["replicas"] != int32(3) {
		t.Errorf("got %v", spec)
	}
}
