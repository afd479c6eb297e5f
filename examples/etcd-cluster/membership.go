package main

import (
	"slices"

	wc "wasmcontroller"
)

// continueChange takes the next step of the top member's join or leave. It goes by etcd's member list, and never by a
// reply, so it does not matter whether an earlier request took effect.
func (c etcdCluster) continueChange(ctx *wc.Context, members []member) ([]member, wc.Response, error) {
	top, rest := &members[len(members)-1], members[:len(members)-1]
	// A read that gets no answer fails the sync, and would keep the host from replacing the Pod that is down.
	if slices.ContainsFunc(rest, member.isDown) {
		return members, wc.Response{}, nil
	}
	list, isAgreed, err := c.agreedList(ctx, rest)
	if err != nil {
		return nil, wc.Response{}, err
	}
	if !isAgreed {
		return members, wc.Response{ResyncAfterSeconds: 1}, nil
	}

	entry := list.find(c.url(top.index, 2380))
	switch {
	case top.state == leaving && entry == nil:
		return rest, c.event("MemberLeft", *top, "has left"), nil
	case top.state == leaving:
		// During an upgrade the host may stop another member in this very sync, so a vote must not go too.
		if entry.IsLearner || c.areSettled(rest) {
			return members, send(c.remove(*entry)), nil
		}
	case entry == nil:
		return members, send(append(c.removeStrayLearners(list, *top), c.addLearner(*top))...), nil
	case entry.IsLearner:
		// A vote for a member that is down, or about to be stopped, would count against the quorum.
		if c.areSettled(members) {
			return members, send(c.promote(*entry)), nil
		}
	default:
		top.state = voting
		return members, c.event("MemberJoined", *top, "has joined"), nil
	}
	return members, wc.Response{}, nil
}

// agreedList asks each of these members, because a Pod stays Ready for a while after its etcd has stopped.
func (c etcdCluster) agreedList(ctx *wc.Context, members []member) (list memberList, isAgreed bool, err error) {
	for index, m := range members {
		own, err := c.list(ctx, m)
		if err != nil {
			return nil, false, err
		}
		if index > 0 && !own.equal(list) {
			return nil, false, nil
		}
		list = own
	}
	return list, true, nil
}

// removeStrayLearners makes room for top, since etcd allows one learner. An add that got no answer can leave one
// behind, by taking effect after its join was abandoned.
func (c etcdCluster) removeStrayLearners(list memberList, top member) []wc.HTTPRequest {
	var requests []wc.HTTPRequest
	for index := top.index + 1; index < maxSize; index++ {
		if entry := list.find(c.url(index, 2380)); entry != nil && entry.IsLearner {
			requests = append(requests, c.remove(*entry))
		}
	}
	return requests
}

func (c etcdCluster) event(reason string, m member, what string) wc.Response {
	return wc.Response{Events: []wc.Event{{Type: "Normal", Reason: reason, Message: c.memberName(m.index) + " " + what}}}
}

func send(requests ...wc.HTTPRequest) wc.Response { return wc.Response{Requests: requests} }
