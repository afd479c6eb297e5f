package main

import (
	"slices"

	wc "wasmcontroller"
)

const (
	// On each member's claim, so that the record of the membership lasts just as long as the data.
	stateAnnotation = "etcd.example.com/membership"
	versionLabel    = "app.kubernetes.io/version"
	// The CRD's limit.
	maxSize = 7
)

// A member's states. Only the top member is ever joining or leaving.
const (
	joining = "Joining"
	voting  = "Voting"
	leaving = "Leaving"
)

type member struct {
	index int
	state string
	// Of its Pod, if it has one.
	version       string
	ready, failed bool
}

func (m member) isUp() bool   { return m.ready }
func (m member) isDown() bool { return !m.ready }

func (m member) action() string {
	if m.state == leaving {
		return "leave"
	}
	return "join"
}

// child is what the hook reads of a claim or a Pod.
type child struct {
	Metadata struct {
		Labels, Annotations map[string]string
		DeletionTimestamp   string
	}
	Status struct{ Phase string }
}

// observe returns the members up to the highest that has a claim.
func observe(request wc.Request[etcdCluster]) ([]member, error) {
	members, count := make([]member, maxSize), 0
	for index := range members {
		name := request.Parent.memberName(index)
		m := member{index: index, state: voting}
		claim, err := wc.FindChild[child](request, "PersistentVolumeClaim", name)
		if err != nil {
			return nil, err
		}
		if claim != nil {
			count = index + 1
			// The founder never joins or leaves.
			if state := claim.Metadata.Annotations[stateAnnotation]; index > 0 && (state == joining || state == leaving) {
				m.state = state
			}
		}
		pod, err := wc.FindChild[child](request, "Pod", name)
		if err != nil {
			return nil, err
		}
		if pod != nil && pod.Metadata.DeletionTimestamp == "" {
			m.version, m.failed = pod.Metadata.Labels[versionLabel], pod.Status.Phase == "Failed"
			m.ready = !m.failed && wc.Condition(request.Children["Pod.v1"][name], "Ready")["status"] == "True"
		}
		members[index] = m
	}
	return members[:count], nil
}

func filter(members []member, keep func(member) bool) []member {
	return slices.DeleteFunc(slices.Clone(members), func(m member) bool { return !keep(m) })
}
