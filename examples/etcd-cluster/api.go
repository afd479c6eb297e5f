package main

import (
	"fmt"
	"slices"

	wc "wasmcontroller"
)

// An etcdMember is an entry of etcd's member list, as its JSON gateway gives it.
type etcdMember struct {
	// A uint64, which the gateway spells as a string.
	ID        string
	PeerURLs  []string
	IsLearner bool
}

type memberList []etcdMember

// find goes by the peer URL, because a member has no name until it has started.
func (list memberList) find(peerURL string) *etcdMember {
	for _, entry := range list {
		if slices.Contains(entry.PeerURLs, peerURL) {
			return &entry
		}
	}
	return nil
}

// equal relies on etcd sorting the list by ID.
func (list memberList) equal(other memberList) bool {
	return slices.EqualFunc(list, other, func(a, b etcdMember) bool { return a.ID == b.ID && a.IsLearner == b.IsLearner })
}

// list asks for a linearizable list, which a member that is cut off from the quorum cannot give.
func (c etcdCluster) list(ctx *wc.Context, m member) (memberList, error) {
	pod := c.memberName(m.index)
	options := wc.HTTPOptions{Method: "POST", JSON: wc.Object{"linearizable": true}, Labels: map[string]string{"pod": pod}}
	answer, err := ctx.HTTP().Get("member-list", "", options)
	if err != nil {
		return nil, err
	}
	if answer.Status != 200 {
		return nil, fmt.Errorf("%s answered %d when asked for the members: %s", pod, answer.Status, answer.Body)
	}
	var body struct{ Members memberList }
	if err := answer.JSON(&body); err != nil {
		return nil, fmt.Errorf("the member list of %s: %w", pod, err)
	}
	// Otherwise this is not our etcd, and its list would make every member look as if it had left.
	if body.Members.find(c.url(m.index, 2380)) == nil {
		return nil, fmt.Errorf("%s is not in its own member list", pod)
	}
	return body.Members, nil
}

// addLearner is safe to repeat, since etcd refuses a second member with the same peer URL.
func (c etcdCluster) addLearner(m member) wc.HTTPRequest {
	return c.change("add", c.memberName(m.index), wc.Object{"peerURLs": []string{c.url(m.index, 2380)}, "isLearner": true})
}

func (c etcdCluster) promote(entry etcdMember) wc.HTTPRequest {
	return c.change("promote", entry.ID, wc.Object{"ID": entry.ID})
}

// remove is safe to repeat, since etcd never uses an ID again.
func (c etcdCluster) remove(entry etcdMember) wc.HTTPRequest {
	request := c.change("remove", entry.ID, wc.Object{"ID": entry.ID})
	request.Accept = []int{404}
	return request
}

// change goes to the founder, which is never the member that joins or leaves.
func (c etcdCluster) change(call, subject string, body wc.Object) wc.HTTPRequest {
	return wc.HTTPRequest{
		Name:     call + "-" + subject,
		Endpoint: "membership",
		Method:   "POST",
		Path:     call,
		JSON:     body,
		Labels:   map[string]string{"pod": c.memberName(0)},
	}
}
