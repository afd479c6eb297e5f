package main

import (
	"fmt"
	"strings"

	wc "wasmcontroller"
)

const etcdImage = "gcr.io/etcd-development/etcd:v"

func (c etcdCluster) memberName(index int) string {
	return fmt.Sprintf("%s-%d", c.Metadata.Name, index)
}

func (c etcdCluster) peerService() string { return c.Metadata.Name + "-peers" }

func (c etcdCluster) url(index, port int) string {
	return fmt.Sprintf("http://%s.%s.%s.svc:%d", c.memberName(index), c.peerService(), c.Metadata.Namespace, port)
}

func (c etcdCluster) labels() wc.Object {
	return wc.Object{"app.kubernetes.io/name": "etcd", "app.kubernetes.io/instance": c.Metadata.Name}
}

// shared returns the children that belong to no one member.
func (c etcdCluster) shared(size int, hostNamespace string) []any {
	name, selector := c.Metadata.Name, wc.Object{"matchLabels": c.labels()}
	client, peer := wc.Object{"name": "client", "port": 2379}, wc.Object{"name": "peer", "port": 2380}
	host := wc.Object{
		"namespaceSelector": wc.Object{"matchLabels": wc.Object{"kubernetes.io/metadata.name": hostNamespace}},
		"podSelector":       wc.Object{"matchLabels": wc.Object{"app.kubernetes.io/name": "wasmcontroller"}},
	}
	return []any{
		c.bootstrap(size),
		manifest("v1", "Service", name, wc.Object{"selector": c.labels(), "ports": []any{client}}),
		manifest("v1", "Service", c.peerService(), wc.Object{
			"selector":  c.labels(),
			"ports":     []any{client, peer},
			"clusterIP": "None",
			// Members must find one another in order to become ready.
			"publishNotReadyAddresses": true,
		}),
		manifest("networking.k8s.io/v1", "NetworkPolicy", name, wc.Object{
			"podSelector": selector,
			"ingress": []wc.Object{
				{"ports": []wc.Object{{"port": 2379}}, "from": []wc.Object{{"podSelector": wc.Object{}}, host}},
				{"ports": []wc.Object{{"port": 2380}}, "from": []wc.Object{{"podSelector": selector}}},
			},
		}),
		manifest("policy/v1", "PodDisruptionBudget", name, wc.Object{"selector": selector, "minAvailable": size - 1}),
	}
}

// bootstrap holds what a member reads only when it has no data. In the Pods, it would roll them at every resize.
func (c etcdCluster) bootstrap(size int) wc.Object {
	peers := make([]string, size)
	for index := range peers {
		peers[index] = c.memberName(index) + "=" + c.url(index, 2380)
	}
	// Once there are others, a founder that lost its volume must not start a second cluster.
	state := "existing"
	if size == 1 {
		state = "new"
	}
	return wc.Object{
		"apiVersion": "v1",
		"kind":       "ConfigMap",
		"metadata":   wc.Object{"name": c.Metadata.Name + "-bootstrap"},
		"data":       wc.Object{"ETCD_INITIAL_CLUSTER": strings.Join(peers, ","), "ETCD_INITIAL_CLUSTER_STATE": state},
	}
}

func (c etcdCluster) claim(m member) wc.Object {
	claim := manifest("v1", "PersistentVolumeClaim", c.memberName(m.index), wc.Object{
		"accessModes": []string{"ReadWriteOnce"},
		"resources":   wc.Object{"requests": wc.Object{"storage": c.Spec.Storage}},
	})
	claim["metadata"] = wc.Object{"name": c.memberName(m.index), "annotations": wc.Object{stateAnnotation: m.state}}
	return claim
}

func (c etcdCluster) pod(m member) wc.Object {
	name := c.memberName(m.index)
	etcd := container("etcd", etcdImage+c.Spec.Version, wc.Object{"name": "data", "mountPath": "/data"},
		"/usr/local/bin/etcd",
		"--name="+name,
		"--data-dir=/data/etcd",
		"--listen-client-urls=http://0.0.0.0:2379",
		"--listen-peer-urls=http://0.0.0.0:2380",
		"--advertise-client-urls="+c.url(m.index, 2379),
		"--initial-advertise-peer-urls="+c.url(m.index, 2380),
		"--auto-compaction-retention=1h",
	)
	etcd["envFrom"] = []wc.Object{{"configMapRef": wc.Object{"name": c.Metadata.Name + "-bootstrap"}}}
	etcd["readinessProbe"] = wc.Object{"httpGet": wc.Object{"path": "/health", "port": 2379}, "timeoutSeconds": 5}

	spec := podSpec(etcd, wc.Object{"name": "data", "persistentVolumeClaim": wc.Object{"claimName": name}})
	spec["hostname"], spec["subdomain"] = name, c.peerService()
	spec["topologySpreadConstraints"] = []wc.Object{{
		"topologyKey":       "kubernetes.io/hostname",
		"maxSkew":           1,
		"whenUnsatisfiable": "ScheduleAnyway",
		"labelSelector":     wc.Object{"matchLabels": c.labels()},
	}}
	labels := c.labels()
	labels[versionLabel] = c.Spec.Version
	pod := manifest("v1", "Pod", name, spec)
	pod["metadata"] = wc.Object{"name": name, "labels": labels}
	return pod
}

func manifest(apiVersion, kind, name string, spec wc.Object) wc.Object {
	return wc.Object{"apiVersion": apiVersion, "kind": kind, "metadata": wc.Object{"name": name}, "spec": spec}
}

func container(name, image string, mount wc.Object, command ...string) wc.Object {
	return wc.Object{
		"name":            name,
		"image":           image,
		"command":         command,
		"volumeMounts":    []wc.Object{mount},
		"resources":       wc.Object{"requests": wc.Object{"cpu": "100m", "memory": "128Mi"}},
		"securityContext": wc.Object{"allowPrivilegeEscalation": false, "capabilities": wc.Object{"drop": []string{"ALL"}}},
	}
}

func podSpec(container, volume wc.Object) wc.Object {
	return wc.Object{
		"containers":                   []wc.Object{container},
		"volumes":                      []wc.Object{volume},
		"automountServiceAccountToken": false,
		// A Service named etcd would set variables that etcd takes for its own.
		"enableServiceLinks": false,
		"securityContext": wc.Object{
			"runAsNonRoot":   true,
			"runAsUser":      1000,
			"fsGroup":        1000,
			"seccompProfile": wc.Object{"type": "RuntimeDefault"},
		},
	}
}
