// Uses every public item of the SDK, together with hook_test.go.
package main

import (
	"errors"

	wc "wasmcontroller"
)

func init() {
	wc.OnSync(wc.Hook[wc.Object](sync))
	wc.OnFinalize(finalize)
}

func main() {}

func sync(request wc.Request[wc.Object], ctx *wc.Context) (wc.Response, error) {
	switch request.Parent["spec"].(wc.Object)["mode"] {
	case "reject":
		return wc.Response{}, wc.Reject("told to reject")
	case "fail":
		return wc.Response{}, errors.New("told to fail")
	}
	ctx.Logf(wc.Debug, "at %s", "debug")
	ctx.Logf(wc.Info, "at info")
	ctx.Logf(wc.Warn, "at warn")
	ctx.Logf(wc.Error, "at error")

	exists := func(name, namespace string) bool {
		return must(wc.Get[wc.Object](ctx, "v1", "Secret", name, namespace)) != nil
	}
	count := func(options wc.ListOptions) int { return len(must(wc.List[wc.Object](ctx, "v1", "Secret", options))) }
	status := wc.Object{
		"found":       []bool{exists("near", ""), exists("far", "other"), exists("far", "")},
		"listed":      []int{count(wc.ListOptions{}), count(wc.ListOptions{LabelSelector: "app=dns", Namespace: "*"})},
		"refusals":    []string{refusal(ctx, "Pod", "a"), refusal(ctx, "Secret", "a/b")},
		"hasChild":    must(wc.FindChild[wc.Object](request, "ConfigMap", "a")) != nil,
		"synced":      wc.Condition(request.Parent, "Synced")["status"],
		"now":         ctx.Now().UnixMilli(),
		"randomBytes": len(ctx.RandomBytes(16)),
	}

	greeting := request.Config["greeting"].(string)
	data := wc.Object{"digest": wc.SHA256(greeting)}
	child := wc.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": wc.Object{"name": "a"}, "data": data}
	return wc.Response{
		Children: []any{child},
		Status:   status,
		Patch:    wc.Object{"metadata": wc.Object{"labels": wc.Object{"greeting": greeting}}},
		Events: []wc.Event{
			{Type: "Normal", Reason: "Greeted", Message: greeting},
			{Type: "Warning", Reason: "Warned", Message: greeting},
		},
		ResyncAfterSeconds: 60,
	}, nil
}

func finalize(request wc.Request[wc.Object], _ *wc.Context) (wc.Response, error) {
	event := wc.Event{Type: "Normal", Reason: "Finalized", Message: request.Reason}
	return wc.Response{Events: []wc.Event{event}, Finalized: request.Finalizing}, nil
}

func refusal(ctx *wc.Context, kind, name string) string {
	_, err := wc.Get[wc.Object](ctx, "v1", kind, name, "")
	switch {
	case errors.Is(err, wc.ErrUndeclared):
		return "undeclared"
	case errors.Is(err, wc.ErrInvalid):
		return "invalid"
	}
	return "none"
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
