package wasmcontroller

// A Request is read, and a Response written, one field at a time. Given a whole struct, encoding/json first inspects
// every type within it. Each call has a new instance and would repeat that, for a quarter of a small hook's time.

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
)

type fieldByFieldReader interface{ read(document []byte) error }

// read fills the request from the host's document, and passes over any field that a later host has added.
func (r *Request[P]) read(document []byte) error {
	fields := map[string]any{
		"parent":     &r.Parent,
		"children":   &r.Children,
		"config":     &r.Config,
		"finalizing": &r.Finalizing,
		"reason":     &r.Reason,
		"replies":    &r.Replies,
	}
	decoder := newDecoder(document)
	// The first token is the opening brace.
	if _, err := decoder.Token(); err != nil {
		return err
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		field, isKnown := fields[key]
		if !isKnown {
			field = new(json.RawMessage)
		}
		if err := decoder.Decode(field); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// MarshalJSON writes the response as the host gets it, in which a child of a k8s.io/api type has its apiVersion and kind.
func (r Response) MarshalJSON() ([]byte, error) {
	children := slices.Clone(r.Children)
	for i, child := range children {
		children[i] = withTypeMeta(child)
	}
	fields := []struct {
		key   string
		value any
		isSet bool
	}{
		{"children", children, children != nil},
		{"status", r.Status, r.Status != nil},
		{"patch", r.Patch, r.Patch != nil},
		{"events", r.Events, r.Events != nil},
		{"resyncAfterSeconds", r.ResyncAfterSeconds, r.ResyncAfterSeconds != 0},
		{"finalized", r.Finalized, r.Finalized},
		{"deleteParent", r.DeleteParent, r.DeleteParent},
		{"requests", r.Requests, r.Requests != nil},
	}
	parts := [][]byte{[]byte("{")}
	separator := ""
	for _, field := range fields {
		if !field.isSet {
			continue
		}
		value, err := json.Marshal(field.value)
		if err != nil {
			return nil, err
		}
		parts = append(parts, []byte(separator+`"`+field.key+`":`), value)
		separator = ","
	}
	return bytes.Join(append(parts, []byte("}")), nil), nil
}

// newDecoder keeps untyped numbers as json.Number, because a float64 would round large integers.
func newDecoder(document []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	return decoder
}

func decode(document []byte, into any) error {
	if request, ok := into.(fieldByFieldReader); ok {
		return request.read(document)
	}
	return newDecoder(document).Decode(into)
}

// convert copies one type into another by way of JSON.
func convert(from, into any) error {
	document, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return decode(document, into)
}
