package main

import wc "wasmcontroller"

type site struct {
	Metadata struct{ Name, Namespace string }
	Spec     struct {
		Image, Greeting string
		Replicas        int32
	}
}

func init() { wc.OnSync(sync) }

func main() {}

func sync(request wc.Request[site], _ *wc.Context) (wc.Response, error) {
	name, spec := request.Parent.Metadata.Name, request.Parent.Spec
	labels := wc.Object{"app.kubernetes.io/name": name}
	child := func(apiVersion, kind, key string, content wc.Object) wc.Object {
		metadata := wc.Object{"name": name, "labels": labels}
		return wc.Object{"apiVersion": apiVersion, "kind": kind, "metadata": metadata, key: content}
	}
	container := wc.Object{
		"name":    "web",
		"image":   spec.Image,
		"ports":   []wc.Object{{"containerPort": 8080}},
		"envFrom": []wc.Object{{"configMapRef": wc.Object{"name": name}}},
	}
	template := wc.Object{"metadata": wc.Object{"labels": labels}, "spec": wc.Object{"containers": []wc.Object{container}}}
	children := []any{
		child("v1", "ConfigMap", "data", wc.Object{"GREETING": spec.Greeting}),
		child("apps/v1", "Deployment", "spec", wc.Object{
			"replicas": spec.Replicas,
			"selector": wc.Object{"matchLabels": labels},
			"template": template,
		}),
		child("v1", "Service", "spec", wc.Object{"clusterIP": "None", "selector": labels, "ports": []wc.Object{{"port": 80, "targetPort": 8080}}}),
	}
	url := "http://" + name + "." + request.Parent.Metadata.Namespace + ".svc"
	return wc.Response{Children: children, Status: wc.Object{"url": url}}, nil
}
