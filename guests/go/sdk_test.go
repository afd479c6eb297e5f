package wasmcontroller

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"testing"
	"time"
)

func assertJSON(t *testing.T, got any, want string) {
	t.Helper()
	if text, err := json.Marshal(got); err != nil || string(text) != want {
		t.Errorf("got %s (%v), want %s", text, err, want)
	}
}

func call[P any](hook Hook[P]) ([]byte, error) {
	return hook.call([]byte(`{"parent": {"count": 9007199254740993}, "addedLater": 1}`), new(FakeHost).Context())
}

func TestAbsentAndEmptyStayApart(t *testing.T) {
	assertJSON(t, Response{}, `{}`)
	assertJSON(t, Response{Children: []any{}, Status: Object{}, Patch: Object{}}, `{"children":[],"status":{},"patch":{}}`)
}

// requireEveryField makes a test fail when a struct gains a field that the test does not set.
func requireEveryField(t *testing.T, value any) {
	t.Helper()
	fields := reflect.ValueOf(value)
	for i := range fields.NumField() {
		if fields.Field(i).IsZero() {
			t.Fatalf("%s is not set", fields.Type().Field(i).Name)
		}
	}
}

func TestAResponseIsWrittenAsItsTagsSay(t *testing.T) {
	response := Response{
		Children:           []any{Object{"kind": "<A>"}},
		Status:             Object{"ready": true},
		Patch:              Object{"spec": nil},
		Events:             []Event{{Type: "Normal"}},
		ResyncAfterSeconds: 0.5,
		Finalized:          true,
		DeleteParent:       true,
		Requests:           []HTTPRequest{{Name: "create"}},
	}
	requireEveryField(t, response)
	type withoutMethods Response
	byTags, _ := json.Marshal(withoutMethods(response))
	assertJSON(t, response, string(byTags))
}

func TestARequestIsReadAsItsTagsSay(t *testing.T) {
	document := []byte(`{"addedLater": {"parent": [1]}, "parent": {"size": 1}, "children": {"Pod.v1": {"a": {}}},
		"config": {"b": 2}, "finalizing": true, "reason": "Deleted", "replies": {"create": {"status": 201}}}`)
	var read, byTags Request[Object]
	if err := errors.Join(decode(document, &read), newDecoder(document).Decode(&byTags)); err != nil {
		t.Fatal(err)
	}
	requireEveryField(t, byTags)
	if !reflect.DeepEqual(read, byTags) {
		t.Errorf("got %+v, want %+v", read, byTags)
	}
}

func TestUntypedIntegersStayExact(t *testing.T) {
	response, _ := call(func(request Request[Object], _ *Context) (Response, error) {
		return Response{Status: request.Parent}, nil
	})
	assertJSON(t, json.RawMessage(response), `{"status":{"count":9007199254740993}}`)
}

func TestFailuresSayWhereAndWhetherToRetry(t *testing.T) {
	failing := func(fail func() error) error {
		_, err := call(func(Request[Object], *Context) (Response, error) { return Response{}, fail() })
		return err
	}
	_, misfit := call(func(Request[struct{ Count string }], *Context) (Response, error) { return Response{}, nil })
	for _, test := range []struct {
		err      error
		pattern  string
		rejected bool
	}{
		{failing(func() error { return errors.New("later") }), `^later$`, false},
		{failing(func() error { return fmt.Errorf("spec: %w", Reject("no")) }), `^spec: no$`, true},
		{failing(func() error { Object(nil)["a"] = 1; return nil }), `^sdk_test.go:\d+: panic: .*nil map`, false},
		{misfit, `does not fit the hook's types: parent: .*(?i:count)`, true},
	} {
		if !regexp.MustCompile(test.pattern).MatchString(fmt.Sprint(test.err)) || isRejection(test.err) != test.rejected {
			t.Errorf("got %#v, want %s with rejected=%v", test.err, test.pattern, test.rejected)
		}
	}
}

func TestAChildIsFoundByBareKindOrFullKey(t *testing.T) {
	request := Request[Object]{Children: map[string]map[string]Object{
		"Service.knative.dev/v1": {},
		"Service.v1":             {"a": {"N": 1}},
	}}
	for kind, want := range map[string]string{
		"Service": `{"N":1}`, "Service.v1": `{"N":1}`, "Service.knative.dev/v1": `null`, "Serv": `null`,
	} {
		child, _ := FindChild[struct{ N int }](request, kind, "a")
		assertJSON(t, child, want)
	}
	if _, err := FindChild[string](request, "Service", "a"); err == nil {
		t.Error("an object was read as a string")
	}
}

func TestConditionToleratesAnythingMissing(t *testing.T) {
	conditions := []any{nil, Object{"type": "A"}, Object{"type": "Ready", "status": "True"}}
	assertJSON(t, Condition(Object{"status": Object{"conditions": conditions}}, "Ready"), `{"status":"True","type":"Ready"}`)
	for _, object := range []any{nil, (*Object)(nil), Object{}, Object{"status": "up"}} {
		assertJSON(t, Condition(object, "Ready"), `null`)
	}
}

func TestSHA256IsLowerCaseHex(t *testing.T) {
	assertJSON(t, SHA256("abc"), `"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"`)
}

func TestTheFakeHostAnswersLookups(t *testing.T) {
	configMap := func(name, namespace, app string) Object {
		metadata := Object{"name": name, "namespace": namespace, "labels": Object{"app": app}}
		return Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "ID": name}
	}
	type id struct{ ID string }
	objects := []any{configMap("c", "zoo", "dns"), configMap("b", "team", "dns"), configMap("a", "team", "web")}
	ctx := (&FakeHost{Objects: objects, Namespace: "team"}).Context()

	for namespace, want := range map[string]string{"": `null`, "zoo": `{"ID":"c"}`} {
		found, _ := Get[id](ctx, "v1", "ConfigMap", "c", namespace)
		assertJSON(t, found, want)
	}
	for want, options := range map[string]ListOptions{
		`[{"ID":"a"},{"ID":"b"}]`: {},
		`[{"ID":"b"},{"ID":"c"}]`: {LabelSelector: "app=dns", Namespace: "*"},
		`[{"ID":"a"}]`:            {LabelSelector: Object{"matchLabels": Object{"app": "web"}}},
	} {
		found, _ := List[id](ctx, "v1", "ConfigMap", options)
		assertJSON(t, found, want)
	}
	if _, ok := equalLabels("app!=dns"); ok {
		t.Error("a selector that the fake would get wrong was accepted")
	}
}

func TestTheFakeHostHasAClockASeedAndALog(t *testing.T) {
	host := &FakeHost{Now: time.Unix(43200, 0), Seed: 1}
	ctx := host.Context()
	ctx.Logf(Warn, "%d", 7)
	if !ctx.Now().Equal(host.Now) || !reflect.DeepEqual(host.Logs, []LogLine{{Warn, "7"}}) {
		t.Errorf("got %v and %v", ctx.Now(), host.Logs)
	}
	first := ctx.RandomBytes(16)
	if !bytes.Equal(first, host.Context().RandomBytes(16)) || bytes.Equal(first, new(FakeHost).Context().RandomBytes(16)) {
		t.Error("the bytes do not follow the seed")
	}
}

func TestTheFakeHostAnswersReadsByMethodEndpointAndPath(t *testing.T) {
	host := &FakeHost{Answers: map[string]Answer{"GET dns/a": {Status: 404}, "POST dns/a": {Status: 200, Body: "{}"}}}
	http := host.Context().HTTP()
	for method, want := range map[string]Answer{"": {Status: 404}, "POST": {Status: 200, Body: "{}"}} {
		if got, err := http.Get("dns", "a", HTTPOptions{Method: method}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %v (%v), want %v", got, err, want)
		}
	}
	if _, err := http.Get("dns", "a", HTTPOptions{JSON: make(chan int)}); !errors.Is(err, ErrInvalid) {
		t.Errorf("got %v for options that are not JSON", err)
	}
	defer func() { assertJSON(t, recover(), `"FakeHost has no answer for \"GET dns/b\""`) }()
	http.Get("dns", "b", HTTPOptions{})
}

func TestOnlyAWholeBodyIsJSON(t *testing.T) {
	var value any
	if err := (Reply{Status: 201, Body: "9007199254740993\n"}).JSON(&value); err != nil {
		t.Error(err)
	}
	assertJSON(t, value, `9007199254740993`)
	for _, reply := range []Reply{{Status: 404, Body: "404 page not found"}, {Status: 204}, {Error: "timed out"}} {
		if reply.JSON(&value) == nil {
			t.Errorf("%v was parsed", reply)
		}
	}
}

func TestAQueryThatFindsNothingReturnsAList(t *testing.T) {
	OnQuery(func(QueryRequest, *Context) (QueryResponse, error) { return QueryResponse{}, nil })
	t.Cleanup(func() { delete(hooks, "query") })
	response, _ := hooks["query"]([]byte(`{}`), new(FakeHost).Context())
	assertJSON(t, json.RawMessage(response), `{"items":[]}`)
}

func TestAsReadsAnObjectOrItsAbsence(t *testing.T) {
	type counter struct{ Count int64 }
	typed, _ := As[counter](Object{"count": json.Number("9007199254740993"), "other": 1})
	assertJSON(t, typed, `{"Count":9007199254740993}`)
	if absent, err := As[counter](nil); absent != nil || err != nil {
		t.Errorf("got %v, %v for no object", absent, err)
	}
	if _, err := As[counter](Object{"count": "many"}); err == nil {
		t.Error("text was read as a number")
	}
}
