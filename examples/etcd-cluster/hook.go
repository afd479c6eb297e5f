// An EtcdCluster is a Pod and a claim for each member. Members join and leave one at a time, at the top.
package main

import (
	"fmt"
	"slices"

	wc "wasmcontroller"
)

type etcdCluster struct {
	Metadata struct{ Name, Namespace string }
	Spec     struct {
		Size             int
		Version, Storage string
	}
}

func init() { wc.OnSync(sync) }

func main() {}

func sync(request wc.Request[etcdCluster], _ *wc.Context) (wc.Response, error) {
	cluster := request.Parent
	members, err := observe(request)
	if err != nil {
		return wc.Response{}, err
	}
	jobs := request.Children["Job.batch/v1"]
	members, events := cluster.advance(members, jobs)

	children := cluster.shared(len(members))
	// One Job at a time: that of an abandoned join could undo the leave that follows it.
	if top := members[len(members)-1]; top.state != voting && (len(jobs) == 0 || jobs[cluster.jobName(top)] != nil) {
		children = append(children, cluster.job(top))
	}
	// The host rolls Pods in this order. While a member is down, taking another could cost the quorum.
	for _, m := range slices.Concat(filter(members, member.isDown), filter(members, member.isUp)) {
		children = append(children, cluster.claim(m))
		// An evicted Pod never restarts. Left out, it is deleted, and the next sync makes it anew.
		if !m.failed {
			children = append(children, cluster.pod(m))
		}
	}
	return wc.Response{Children: children, Status: cluster.status(members), Events: events}, nil
}

// advance takes the membership one step nearer to spec.size, if the step before is over.
func (c etcdCluster) advance(members []member, jobs map[string]wc.Object) ([]member, []wc.Event) {
	if len(members) == 0 {
		return []member{{state: voting}}, nil
	}
	top, rest := &members[len(members)-1], members[:len(members)-1]
	job := jobs[c.jobName(*top)]
	jobIsDone := wc.Condition(job, "Complete")["status"] == "True"
	event := func(reason, verb string) []wc.Event {
		return []wc.Event{{Type: "Normal", Reason: reason, Message: c.memberName(top.index) + " has " + verb}}
	}
	switch {
	case top.state == leaving && jobIsDone:
		return rest, event("MemberLeft", "left")
	case top.state == leaving && job == nil && top.claimIsGoing:
		return rest, nil
	case top.state == joining && jobIsDone:
		top.state = voting
		return members, event("MemberJoined", "joined")
	case top.state == joining && len(members) > c.Spec.Size:
		top.state = leaving
	case top.state != voting || len(jobs) > 0:
		// The last step is not over.
	case len(members) > c.Spec.Size && c.areSettled(rest):
		top.state = leaving
	case len(members) < c.Spec.Size && c.areSettled(members):
		return append(members, member{index: len(members), state: joining}), nil
	}
	return members, nil
}

// areSettled says whether these members are all ready, and past any upgrade.
func (c etcdCluster) areSettled(members []member) bool {
	return !slices.ContainsFunc(members, func(m member) bool { return m.isDown() || m.version != c.Spec.Version })
}

func (c etcdCluster) status(members []member) wc.Object {
	voters := filter(members, func(m member) bool { return m.state == voting })
	status := wc.Object{
		"endpoint":     fmt.Sprintf("http://%s.%s.svc:2379", c.Metadata.Name, c.Metadata.Namespace),
		"members":      len(voters),
		"readyMembers": len(filter(voters, member.isUp)),
	}
	// Between two steps every child is ready, and the host would say that the cluster is.
	if top := members[len(members)-1]; top.state != voting || len(members) != c.Spec.Size {
		message := "waiting for the members to be ready and up to date"
		if top.state != voting {
			message = fmt.Sprintf("waiting for %s to %s", c.memberName(top.index), top.action())
		}
		status["conditions"] = []wc.Object{{"type": "Ready", "status": "False", "reason": "Resizing", "message": message}}
	}
	return status
}
