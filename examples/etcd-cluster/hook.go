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

func sync(request wc.Request[etcdCluster], ctx *wc.Context) (wc.Response, error) {
	cluster := request.Parent
	hostNamespace, isSet := request.Config["hostNamespace"].(string)
	if !isSet {
		return wc.Response{}, wc.Reject("the rule needs config.hostNamespace")
	}
	members, err := observe(request)
	if err != nil {
		return wc.Response{}, err
	}
	members, response, err := cluster.advance(ctx, members)
	if err != nil {
		return wc.Response{}, err
	}

	response.Status = cluster.status(members)
	response.Children = cluster.shared(len(members), hostNamespace)
	// The host rolls Pods in this order. While a member is down, taking another could cost the quorum.
	for _, m := range slices.Concat(filter(members, member.isDown), filter(members, member.isUp)) {
		response.Children = append(response.Children, cluster.claim(m))
		// An evicted Pod never restarts. Left out, it is deleted, and the next sync makes it anew.
		if !m.failed {
			response.Children = append(response.Children, cluster.pod(m))
		}
	}
	return response, nil
}

// advance takes the membership one step nearer to spec.size. A join or a leave is first noted on the member's claim,
// and later syncs carry it out.
func (c etcdCluster) advance(ctx *wc.Context, members []member) ([]member, wc.Response, error) {
	if len(members) == 0 {
		return []member{{state: voting}}, wc.Response{}, nil
	}
	top, rest := &members[len(members)-1], members[:len(members)-1]
	switch {
	case top.state == joining && len(members) > c.Spec.Size:
		// The join is abandoned, but etcd may already know of the member.
		top.state = leaving
	case top.state != voting:
		return c.continueChange(ctx, members)
	case len(members) > c.Spec.Size && c.areSettled(rest):
		top.state = leaving
	case len(members) < c.Spec.Size && c.areSettled(members):
		members = append(members, member{index: len(members), state: joining})
	}
	return members, wc.Response{}, nil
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
