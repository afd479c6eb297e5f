// Package probes has the probes that need no SDK, for the component and the command alike.
package probes

import (
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"time"
)

type object = map[string]any

var kept [][]byte

// Run returns the probe's children and status.
func Run(probe any, parent object) (children []any, status any, err error) {
	switch probe {
	case "website":
		children = website(parent)
	case "echo":
		status = parent["spec"]
	case "empty":
		children, status = []any{}, object{}
	case "fail":
		err = errors.New("échec")
	case "crash":
		status = parent["absent"].(object) // crashes here
	case "entropy":
		status = object{"now": time.Now().UnixMilli(), "random": []any{mathrand.Float64(), rand.Text()}}
	case "spin":
		for {
		}
	case "hoard":
		for {
			kept = append(kept, make([]byte, 1<<20))
		}
	}
	return children, status, err
}

// Text returns the parent's spec.text.
func Text(parent object) string { return parent["spec"].(object)["text"].(string) }

func website(parent object) []any {
	metadata := object{"name": parent["metadata"].(object)["name"]}
	labels := object{"app": metadata["name"]}
	container := object{"name": "git-sync", "args": []string{"--repo=" + parent["spec"].(object)["gitRepo"].(string)}}
	template := object{"metadata": object{"labels": labels}, "spec": object{"containers": []any{container}}}
	return []any{
		object{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": object{"template": template}},
		object{"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": object{"selector": labels}},
	}
}

// AddLabel changes the object in place.
func AddLabel(to object) { to["metadata"].(object)["labels"].(object)["tier"] = "web" }

// Items returns two objects, out of order, that each say what query was asked.
func Items(name, namespace, user, probe any) []any {
	asked := object{"name": name, "namespace": namespace, "user": user, "probe": probe}
	return []any{
		object{"metadata": object{"name": "b", "namespace": "team"}, "asked": asked},
		object{"metadata": object{"name": "a", "namespace": "team"}, "asked": asked},
	}
}
