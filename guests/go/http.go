package wasmcontroller

import (
	"encoding/json"
	"fmt"
)

// HTTP reads the services under the rule's endpoints. A read is not a subscription.
// To write, return an [HTTPRequest].
type HTTP struct{ host host }

// HTTP returns the reader of the rule's endpoints.
func (ctx *Context) HTTP() HTTP { return HTTP{ctx.host} }

// HTTPOptions are the optional parts of a read. The zero value is a plain GET.
type HTTPOptions struct {
	// Method must be among the endpoint's readMethods. Empty means GET.
	Method string `json:"method,omitzero"`
	// Query may be a url.Values. The host encodes it.
	Query   map[string][]string `json:"query,omitzero"`
	Headers map[string]string   `json:"headers,omitzero"`
	Body    string              `json:"body,omitzero"`
	// JSON takes the place of Body, and is sent as application/json.
	JSON any `json:"json,omitzero"`
	// Labels has a DNS label for each of the hook's placeholders in the endpoint's url.
	Labels map[string]string `json:"labels,omitzero"`
}

// Get reads path, which is relative to the endpoint's url. Any HTTP status is an answer and not an error.
// With no answer at all, the host ends the call.
func (h HTTP) Get(endpoint, path string, options HTTPOptions) (Answer, error) {
	encoded, err := json.Marshal(options)
	if err != nil {
		return Answer{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	document, err := h.host.read(endpoint, path, string(encoded))
	if err != nil {
		return Answer{}, err
	}
	var answer Answer
	if err := decode(document, &answer); err != nil {
		return Answer{}, fmt.Errorf("the answer of %s: %w", endpoint, err)
	}
	return answer, nil
}

// An Answer is what an endpoint said, whatever the status.
type Answer struct {
	Status int `json:"status"`
	// Headers has its names in lower case.
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
}

// JSON parses the body. Untyped numbers arrive as json.Number.
func (a Answer) JSON(into any) error {
	// A decoder stops after one value, and would take "404 page not found" for a number.
	var whole json.RawMessage
	if err := json.Unmarshal([]byte(a.Body), &whole); err != nil {
		return fmt.Errorf("the body is not JSON: %w", err)
	}
	return decode(whole, into)
}

// An HTTPRequest is a write to an endpoint, which the host sends after the call. It must be safe to repeat.
// Query, Headers, Body, JSON and Labels are as in [HTTPOptions].
type HTTPRequest struct {
	// Name is the key of its [Reply].
	Name     string `json:"name"`
	Endpoint string `json:"endpoint"`
	Method   string `json:"method"`
	// Path is relative to the endpoint's url.
	Path    string              `json:"path"`
	Query   map[string][]string `json:"query,omitzero"`
	Headers map[string]string   `json:"headers,omitzero"`
	Body    string              `json:"body,omitzero"`
	JSON    any                 `json:"json,omitzero"`
	Labels  map[string]string   `json:"labels,omitzero"`
	// Accept lists statuses that count as success besides 2xx.
	Accept []int `json:"accept,omitzero"`
}

// A Reply is what came of an [HTTPRequest]: the fields of an [Answer], or else Error.
type Reply struct {
	Status  int               `json:"status,omitzero"`
	Headers map[string]string `json:"headers,omitzero"`
	Body    string            `json:"body,omitzero"`
	// Error says why there was no answer. The request may or may not have taken effect.
	Error string `json:"error,omitzero"`
	// Generation is the parent's metadata.generation when the hook returned the request. It may have been edited since.
	Generation int64 `json:"generation,omitzero"`
}

// JSON parses the body as [Answer.JSON] does, and fails if there was no answer.
func (r Reply) JSON(into any) error {
	if r.Error != "" {
		return fmt.Errorf("the request got no answer: %s", r.Error)
	}
	return Answer{Body: r.Body}.JSON(into)
}
