package main

import (
	_ "embed"
	"fmt"
	"strings"

	wc "wasmcontroller"
)

// The etcd image has no shell, so the Job borrows this one, which is linked statically.
const shellImage = "busybox:1.37.0-musl"

//go:embed membership.sh
var membershipScript string

func (m member) action() string {
	if m.state == leaving {
		return "leave"
	}
	return "join"
}

func (c etcdCluster) jobName(m member) string {
	return fmt.Sprintf("%s-%s-%d", c.Metadata.Name, m.action(), m.index)
}

// job tells the members below m that it is joining or leaving.
func (c etcdCluster) job(m member) wc.Object {
	endpoints := make([]string, m.index)
	for index := range endpoints {
		endpoints[index] = c.url(index, 2379)
	}
	tools := wc.Object{"name": "tools", "mountPath": "/tools"}
	etcdctl := container("etcdctl", etcdImage+c.Spec.Version, tools, "/tools/busybox", "sh", "-c", membershipScript)
	etcdctl["env"] = []wc.Object{
		{"name": "ACTION", "value": m.action()},
		{"name": "MEMBER", "value": c.memberName(m.index)},
		{"name": "PEER_URL", "value": c.url(m.index, 2380)},
		{"name": "ETCDCTL_ENDPOINTS", "value": strings.Join(endpoints, ",")},
	}
	pod := podSpec(etcdctl, wc.Object{"name": "tools", "emptyDir": wc.Object{}})
	pod["initContainers"] = []wc.Object{container("shell", shellImage, tools, "cp", "/bin/busybox", "/tools/")}
	pod["restartPolicy"], pod["terminationGracePeriodSeconds"] = "Never", 1
	return manifest("batch/v1", "Job", c.jobName(m), wc.Object{"template": wc.Object{"spec": pod}})
}
