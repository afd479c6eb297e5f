package main

import wc "wasmcontroller"

type parent struct {
	Metadata struct{ Name string }
	Spec     struct {
		Image    string
		Replicas int32
	}
}

type observedDeployment struct {
	Status struct{ ReadyReplicas int32 }
}

func init() { wc.OnSync(sync) }

func main() {}

// sync is given a parent and what exists, and returns what should exist.
func sync(request wc.Request[parent], _ *wc.Context) (wc.Response, error) {
	name, spec := request.Parent.Metadata.Name, request.Parent.Spec
	labels := wc.Object{"app": name}
	deployment := wc.Object{
		"apiVersion": "apps/v1",
		"kind":       "Deployment",
		"metadata":   wc.Object{"name": name},
		"spec": wc.Object{
			"replicas": spec.Replicas,
			"selector": wc.Object{"matchLabels": labels},
			"template": wc.Object{
				"metadata": wc.Object{"labels": labels},
				"spec":     wc.Object{"containers": []wc.Object{{"name": "app", "image": spec.Image}}},
			},
		},
	}
	observed, err := wc.FindChild[observedDeployment](request, "Deployment", name)
	if err != nil {
		return wc.Response{}, err
	}
	var ready int32
	if observed != nil {
		ready = observed.Status.ReadyReplicas
	}
	return wc.Response{Children: []any{deployment}, Status: wc.Object{"readyReplicas": ready}}, nil
}
