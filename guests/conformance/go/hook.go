package main

import (
	"errors"
	"maps"
	"os"
	"strings"

	"conformance/probes"
	wc "wasmcontroller"
)

// klog, which k8s.io/api imports, does this as the program starts.
var _ = os.Args[0]

func init() {
	wc.OnSync(sync)
	wc.OnFinalize(finalize)
}

func main() {}

func sync(request wc.Request[wc.Object], ctx *wc.Context) (wc.Response, error) {
	probe := request.Config["probe"]
	switch probe {
	case "helpers":
		return wc.Response{Status: helpers(request)}, nil
	case "reject":
		return wc.Response{}, wc.Reject("refusé")
	case "lookups":
		return wc.Response{Status: lookups(ctx)}, nil
	case "outage":
		refusal(wc.Get[wc.Object](ctx, "v1", "Unavailable", "a", ""))
	case "reads":
		return wc.Response{Status: reads(ctx.HTTP(), probes.Text(request.Parent))}, nil
	case "unanswered":
		defer func() { _ = recover() }()
		refusal(ctx.HTTP().Get("unavailable", "a", wc.HTTPOptions{}))
	case "replies":
		return wc.Response{Status: replies(request.Replies)}, nil
	case "requests":
		return wc.Response{Requests: requests(probes.Text(request.Parent))}, nil
	case "large":
		bytes := 0
		for range 40 {
			for _, item := range must(wc.List[struct{ Data string }](ctx, "v1", "Large", wc.ListOptions{})) {
				bytes += len(item.Data)
			}
		}
		return wc.Response{Status: wc.Object{"bytes": bytes}}, nil
	case "log":
		ctx.Logf(wc.Debug, "un")
		ctx.Logf(wc.Info, "deux %s", "é")
		ctx.Logf(wc.Warn, "trois")
		ctx.Logf(wc.Error, "quatre")
	case "entropy":
		_, std, _ := probes.Run(probe, nil)
		random := append(std.(wc.Object)["random"].([]any), ctx.RandomBytes(16))
		return wc.Response{Status: wc.Object{"now": ctx.Now().UnixMilli(), "random": random}}, nil
	case "flood":
		for {
			ctx.Logf(wc.Info, "%s", strings.Repeat("x", 1000))
		}
	}
	children, status, err := probes.Run(probe, request.Parent)
	return wc.Response{Children: children, Status: status}, err
}

func finalize(request wc.Request[wc.Object], _ *wc.Context) (wc.Response, error) {
	return wc.Response{Status: wc.Object{"reason": request.Reason}, Finalized: request.Finalizing, DeleteParent: true}, nil
}

func helpers(request wc.Request[wc.Object]) wc.Object {
	var found []*wc.Object
	for _, kind := range []string{"Deployment", "Deployment.apps/v1", "Deploy"} {
		found = append(found, must(wc.FindChild[wc.Object](request, kind, "blog")))
	}
	return wc.Object{
		"found":      found,
		"conditions": []wc.Object{wc.Condition(found[0], "Available"), wc.Condition(found[2], "Available")},
		"sha256":     wc.SHA256(probes.Text(request.Parent)),
	}
}

func lookups(ctx *wc.Context) wc.Object {
	get, list := wc.Get[wc.Object], wc.List[wc.Object]
	var refusals []string
	for _, kind := range []string{"Undeclared", "Invalid"} {
		refusals = append(refusals, refusal(get(ctx, "v1", kind, "a", "")), refusal(list(ctx, "v1", kind, wc.ListOptions{})))
	}
	return wc.Object{
		"found":     must(get(ctx, "v1", "Secret", "clé", "")),
		"elsewhere": must(get(ctx, "v1", "Secret", "clé", "other")),
		"absent":    must(get(ctx, "v1", "Secret", "absent", "")),
		"all":       must(list(ctx, "v1", "Secret", wc.ListOptions{})),
		"selected":  must(list(ctx, "v1", "Secret", wc.ListOptions{LabelSelector: "app=dns", Namespace: "*"})),
		"refusals":  refusals,
	}
}

func reads(http wc.HTTP, text string) wc.Object {
	var plain wc.HTTPOptions
	full := wc.HTTPOptions{
		Method:  "POST",
		Query:   map[string][]string{"name": {text, "b"}},
		Headers: map[string]string{"X-Trace": "7"},
		Body:    text,
		Labels:  map[string]string{"pod": "web-0"},
	}
	return wc.Object{
		"plain":    parsed(must(http.Get("mirror", "clé/a%2Fb", plain))),
		"full":     parsed(must(http.Get("mirror", "", full))),
		"json":     parsed(must(http.Get("mirror", "", wc.HTTPOptions{JSON: wc.Object{text: []any{false, nil}}}))),
		"missing":  must(http.Get("missing", "a", plain)),
		"number":   parsed(must(http.Get("number", "", plain))),
		"refusals": []string{refusal(http.Get("undeclared", "a", plain)), refusal(http.Get("invalid", "a", plain))},
	}
}

func replies(given map[string]wc.Reply) wc.Object {
	var created any
	if reply, sent := given["create"]; sent {
		created = parsed(reply)
	}
	// A nil map reads as an empty one, but would be written as null.
	return wc.Object{"replies": maps.Collect(maps.All(given)), "created": created}
}

func requests(text string) []wc.HTTPRequest {
	return []wc.HTTPRequest{
		{Name: "remove", Endpoint: "dns", Method: "DELETE", Path: "a", Accept: []int{404, 410}},
		{Name: "create", Endpoint: "dns", Method: "PUT", Path: "clé", JSON: wc.Object{text: []any{false, nil}}},
		{
			Name:     "tag",
			Endpoint: "member",
			Method:   "POST",
			Query:    map[string][]string{"name": {text, "b"}},
			Headers:  map[string]string{"X-Trace": "7"},
			Body:     text,
			Labels:   map[string]string{"pod": "web-0"},
		},
	}
}

func parsed(answer interface{ JSON(into any) error }) any {
	var value any
	err := answer.JSON(&value)
	return must(value, err)
}

func refusal[T any](_ T, err error) string {
	switch {
	case errors.Is(err, wc.ErrUndeclared):
		return "undeclared"
	case errors.Is(err, wc.ErrInvalid):
		return "invalid"
	}
	return ""
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
