package wasmcontroller

// An Object is any JSON object. Numbers that the host sends arrive in it as json.Number.
type Object = map[string]any

// A Request is a parent of type P and what exists.
type Request[P any] struct {
	Parent P `json:"parent"`
	// Children is keyed by kind, such as "Deployment.apps/v1", then by name. See [FindChild].
	Children map[string]map[string]Object `json:"children"`
	// Config is the rule's config.
	Config     Object `json:"config"`
	Finalizing bool   `json:"finalizing"`
	// Reason is "Deleted" or "Unselected" while finalizing.
	Reason string `json:"reason,omitzero"`
	// Replies has what came of the Requests that the host has just sent, by name. One that was not sent is absent.
	Replies map[string]Reply `json:"replies,omitzero"`
}

// A Response is what should exist. A field that is nil leaves things as they are.
type Response struct {
	// Children is the complete set. An empty slice deletes every child, and a nil one leaves them all.
	Children []any `json:"children,omitzero"`
	// Status is every field of the parent's status that this rule owns.
	Status any `json:"status,omitzero"`
	// Patch is every other field of the parent that this rule owns, as a partial object.
	Patch  any     `json:"patch,omitzero"`
	Events []Event `json:"events,omitzero"`
	// ResyncAfterSeconds, if not zero, asks for another sync even if nothing changes.
	ResyncAfterSeconds float64 `json:"resyncAfterSeconds,omitzero"`
	// Finalized, from the finalize hook, means: delete what is left, then release the parent.
	Finalized bool `json:"finalized,omitzero"`
	// DeleteParent deletes the parent, after the other writes. The rule must have `parent.delete: true`.
	DeleteParent bool `json:"deleteParent,omitzero"`
	// Requests are writes to the rule's endpoints, which the host sends in order.
	Requests []HTTPRequest `json:"requests,omitzero"`
}

// An Event is recorded on the parent.
type Event struct {
	// Type is "Normal" or "Warning".
	Type string `json:"type"`
	// Reason is one word, such as "Provisioned".
	Reason  string `json:"reason"`
	Message string `json:"message"`
}
